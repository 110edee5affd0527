"""Messages and signals: storing them, and finding the waiters that they may be for."""
