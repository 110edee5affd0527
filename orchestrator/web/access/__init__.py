"""Finding out who is asking, and refusing what their roles do not allow."""
