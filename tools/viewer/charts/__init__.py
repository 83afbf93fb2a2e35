"""Charts as data, and which ones each protocol has: a module for each built-in `NAME.charts` entry point."""
