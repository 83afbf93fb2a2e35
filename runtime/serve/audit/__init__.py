"""What `driftlab audit` scores in serve."""
