"""The wire formats of model APIs, and how their errors are classified."""
