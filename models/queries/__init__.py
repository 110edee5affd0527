"""Reading for people and monitors, and deleting what is old."""
