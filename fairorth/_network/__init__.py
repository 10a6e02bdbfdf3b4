"""The networks and their training. Only this layer imports torch, and `trained` does without."""
