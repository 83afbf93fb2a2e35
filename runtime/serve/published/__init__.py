"""Play by the rules of ServeLearnBench's own harness, for the scenarios that are imported from it."""
