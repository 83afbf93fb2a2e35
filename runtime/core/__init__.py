"""The interfaces that agents, methods, environments and protocols implement."""
