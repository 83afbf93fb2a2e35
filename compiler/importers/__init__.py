"""Readers of outside file formats. An importer knows a format and nothing of a domain."""
