"""`driftlab import`: the published benchmarks' own files, converted to episodes."""
