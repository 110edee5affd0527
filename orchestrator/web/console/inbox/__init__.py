"""The pages for people who do user tasks and start processes. They show no ids and no JSON."""
