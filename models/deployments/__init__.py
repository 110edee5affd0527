"""What is deployed: files, compiled definitions, start events and groups."""
