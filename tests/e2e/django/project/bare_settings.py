"""A project without a Celery app, whose orchestrator has a database of its own."""

DATABASES = {each: {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{each}.db"} for each in ("default", "flows")}
ORCHESTRATOR_DATABASE_ALIAS = "flows"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["orchestrator.django", "library"]
