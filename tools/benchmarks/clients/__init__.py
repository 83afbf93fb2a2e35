"""Four ways to hold the same conversations. Each file is run by a process of its own, and never imported.

The variable BENCHMARK_TALK names a JSON file: for each conversation, the list of its user's messages.
"""
