"""The store: tables, every query, and the migrations. Installed as `orchestrator.models`."""
