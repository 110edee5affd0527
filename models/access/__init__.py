"""Tokens, console sessions and the audit trail."""
