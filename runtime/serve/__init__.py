"""Playing serve: a stream of tasks with tools, and the methods that learn from their scores."""
