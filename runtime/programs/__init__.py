"""Starting an agent's program, and sealing it in."""
