"""Every operation that changes something, declared once.

`operations.py` has the declarations. The client's checks, the command line, HTTP and OpenAPI are derived from them, and
`orchestrator.service.operations.execution` runs them. `orchestrator --help` reads this package, so it must stay
quick to import.
"""
