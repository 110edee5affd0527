"""What a running instance consists of."""
