"""The compiler of explore scenarios."""
