"""Who says what a pitch claims: a model, or the literal judge."""
