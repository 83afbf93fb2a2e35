"""The sampler of serve episodes."""
