"""Ranking documents and searching the web."""
