"""What a serve run records, and its metrics."""
