"""The language that all protocols share: source text -> syntax tree -> typed, storable expressions."""
