"""What the log holds of the explore protocol, and its metrics."""
