"""Every use of Celery, Django, kombu, psycopg or SQLAlchemy that goes beyond the library's documented interface.

Each use has a test in tests/integration/compat, or for Django in tests/e2e/django, that fails when the library changes.
pyproject.toml keeps these libraries below their next major version.
"""
