import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ReviewLock",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
            options={
                "verbose_name": "review lock",
                "verbose_name_plural": "review locks",
                "permissions": [
                    ("force_release", "Can force-release review locks"),
                    ("view_board", "Can view the review board"),
                ],
                "managed": False,
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="ReviewDraft",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("data", models.TextField()),
                ("page", models.CharField(max_length=32)),
                ("sequence", models.PositiveIntegerField()),
                ("saved_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="ReviewEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="time"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("decision", "Decision"),
                            ("skip", "Skip"),
                            ("forced", "Forced release"),
                        ],
                        max_length=16,
                        verbose_name="kind",
                    ),
                ),
                ("queue", models.CharField(max_length=64, verbose_name="queue")),
                ("report_id", models.CharField(max_length=255, verbose_name="report")),
                ("user_name", models.CharField(max_length=255, verbose_name="by")),
                (
                    "holder_name",
                    models.CharField(blank=True, max_length=255, verbose_name="taken from"),
                ),
                ("decision", models.CharField(blank=True, max_length=64, verbose_name="decision")),
                ("comment", models.TextField(blank=True, verbose_name="comment or reason")),
                (
                    "seconds_held",
                    models.FloatField(blank=True, null=True, verbose_name="seconds held"),
                ),
                ("token", models.CharField(db_index=True, editable=False, max_length=32)),
                (
                    "decision_key",
                    models.CharField(editable=False, max_length=64, null=True, unique=True),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "review event",
                "verbose_name_plural": "review events",
                "default_permissions": ["view"],
                "indexes": [
                    models.Index(fields=["user", "queue", "id"], name="reviewlocks_event_user"),
                    models.Index(fields=["report_id", "queue"], name="reviewlocks_event_report"),
                ],
            },
        ),
    ]
