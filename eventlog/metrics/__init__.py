"""Folds over events: scores, intervals, comparisons and usage."""
