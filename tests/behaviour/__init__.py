"""The rules, through the public API in the sandbox."""
