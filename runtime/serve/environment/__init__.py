"""The rules of play of one task: a request with tools, or a pitch."""
