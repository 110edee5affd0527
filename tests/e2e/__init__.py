"""The ways in, as a user takes them."""
