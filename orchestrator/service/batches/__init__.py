"""Batches: one operation, applied by the workers to everything that a filter has matched."""
