"""Importing ServeLearnBench's published scenarios. What their tools do is in the `.drift` files here."""
