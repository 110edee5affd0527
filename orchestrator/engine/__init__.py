"""The rules of execution. The engine is handed one tree's state and the time, and does no I/O of its own."""
