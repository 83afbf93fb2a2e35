"""The serve protocol: a stream of tasks under a policy that the documents do not keep up with."""
