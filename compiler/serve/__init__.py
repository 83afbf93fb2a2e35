"""The serve protocol: a stream of tasks under a policy that the documents do not keep up with.

`check/` reads a scenario into the `model`, and `sample/` makes an `episode` of that. `world/` says what an
episode means, and is all that playing one needs. Each of the three imports only from those after it.
"""
