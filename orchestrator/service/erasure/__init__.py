"""Erasure: removing a tree with all its data."""
