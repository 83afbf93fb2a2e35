"""The records and metrics of clarify."""
