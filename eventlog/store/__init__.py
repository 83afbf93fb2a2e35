"""The SQLite file: its schema, its one writer and its readers."""
