"""The fault run: `python -m tests.chaos --seed N --seconds S`."""
