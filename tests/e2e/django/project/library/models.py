from django.db import models


class Loan(models.Model):
    title = models.TextField(unique=True)
    state = models.TextField(default="new")
