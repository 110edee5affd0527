"""It does not import the Celery app, which is found all the same."""

from orchestrator import Client

early_client = Client()  # Made before Django has started.
