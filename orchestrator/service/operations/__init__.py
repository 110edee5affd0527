"""The implementations of the operations, and the one place that executes them."""
