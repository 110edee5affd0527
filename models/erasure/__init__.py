"""Erasure: taking one tree's data out of every table that can hold it."""
