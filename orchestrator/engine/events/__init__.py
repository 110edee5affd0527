"""Waiting for events, catching them and throwing them."""
