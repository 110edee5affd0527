"""Explaining instances and messages, and checking the health of a deployment."""
