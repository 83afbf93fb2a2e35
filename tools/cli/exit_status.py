"""The exit statuses besides 0."""

INCOMPLETE = 1
"""Work is left, or its result does not pass."""

ERROR = 2
"""Bad input, or a fault of the system. Click gives the same for a wrong flag."""
