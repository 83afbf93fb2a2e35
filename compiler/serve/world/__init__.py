"""What a serve episode means. The checker and the sampler build on it, and so does every turn of a run.

workspace.py   what tools and actions do to a task's tables
policy.py      the rules, params and tastes that are documented, or in force
outcome.py     what a task calls for under a policy, and whether an agent did that
labeling.py    a task's class, from its outcomes under several policies
changes.py     how one window's policy becomes the next
documents.py   what an agent can read
"""
