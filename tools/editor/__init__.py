"""Help with writing specs: the language server, the reference page and a lexer for highlighting."""
