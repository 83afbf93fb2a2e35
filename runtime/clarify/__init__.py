"""Playing clarify: the agent searches, asks closed questions and answers."""
