"""Running jobs, and taking their results."""
