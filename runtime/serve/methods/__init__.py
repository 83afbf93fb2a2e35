"""Learning methods, and how a stream keeps their memory."""
