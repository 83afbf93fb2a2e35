"""Tables, which serve and clarify share: their declarations, and their rows, sampled or read from a file."""
