"""The systems under measurement, each behind the same few calls."""
