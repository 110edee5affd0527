"""Checking and deploying models."""
