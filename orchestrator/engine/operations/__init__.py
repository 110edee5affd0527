"""What workers and operators do to a tree from outside."""
