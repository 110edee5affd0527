"""Small programs that use the orchestrator. README.md says how to run each."""
