from django.db import models


class Order(models.Model):
    number = models.SlugField(primary_key=True)
    state = models.CharField(max_length=20, default="placed")

    def __str__(self) -> str:
        return self.number
