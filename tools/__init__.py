"""The command line, and what presents, imports and measures."""
