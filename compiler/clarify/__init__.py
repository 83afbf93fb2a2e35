"""Clarify: a question fits several things, and only asking can tell them apart."""
