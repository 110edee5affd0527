"""What earlier releases have stored."""
