"""AdaExploreBench's published episodes, converted to explore episodes."""
