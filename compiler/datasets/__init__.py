"""Datasets: where episodes come from, how they are generated, and how a compiled folder is stored."""
