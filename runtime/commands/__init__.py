"""What a user asks for: run, resume, replay, fork, explain, dry run and draft."""
