"""Work that is waiting: the outbox, its wakeups, and the order of triggers."""
