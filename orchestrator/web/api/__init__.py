"""The client's calls as JSON, under /api."""
