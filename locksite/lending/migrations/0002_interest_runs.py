import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("lending", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="loan",
            name="disbursed_on",
            field=models.DateField(editable=False, null=True, verbose_name="disbursed on"),
        ),
        migrations.AddField(
            model_name="loan",
            name="earlier_bank_key",
            field=models.CharField(db_default="", editable=False, max_length=64),
        ),
        migrations.CreateModel(
            name="InterestRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField(verbose_name="day")),
                (
                    "started_by",
                    models.CharField(blank=True, max_length=150, verbose_name="started by"),
                ),
                (
                    "started_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="started at"
                    ),
                ),
                ("loans", models.PositiveIntegerField(null=True, verbose_name="loans")),
            ],
            options={
                "verbose_name": "interest run",
                "verbose_name_plural": "interest runs",
                "default_permissions": [],
            },
        ),
        migrations.AddField(
            model_name="interestchunk",
            name="not_due",
            field=models.PositiveIntegerField(default=0, verbose_name="not due"),
        ),
        migrations.AddField(
            model_name="interestchunk",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="chunks",
                to="lending.interestrun",
            ),
        ),
    ]
