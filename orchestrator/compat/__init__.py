"""Every use of Celery, kombu, psycopg or SQLAlchemy that goes beyond the library's documented interface.

Each use has a test in tests/integration/compat that fails when the library changes. pyproject.toml keeps these four
libraries below their next major version.
"""
