"""Accepting messages, signals and starts, and taking them to their receivers."""
