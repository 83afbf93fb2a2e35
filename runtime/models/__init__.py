"""Everything between a provider-neutral `Request` and a `Reply`.

Nothing is imported here, so that reading a profile does not load an HTTP library.
"""
