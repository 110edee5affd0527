from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = (
        migrations.CreateModel(
            name="Order",
            fields=[
                ("number", models.SlugField(primary_key=True, serialize=False)),
                ("state", models.CharField(default="placed", max_length=20)),
            ],
        ),
    )
