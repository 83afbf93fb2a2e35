"""A toy protocol. In each round the agent has a few tries at the code of a lock, which changes over time."""
