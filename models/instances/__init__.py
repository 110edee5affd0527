"""Trees: their instances, tracks, waiters and records, loaded on demand and written at once."""
