"""Tables, which serve and clarify share: their declarations, their rows and how those are sampled."""
