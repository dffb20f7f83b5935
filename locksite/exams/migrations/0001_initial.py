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
            name="ExamReport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("patient_name", models.CharField(max_length=100, verbose_name="patient")),
                ("modality", models.CharField(max_length=20, verbose_name="modality")),
                ("findings", models.TextField(verbose_name="findings")),
                ("impression", models.TextField(blank=True, verbose_name="impression")),
                ("urgent", models.BooleanField(default=False, verbose_name="urgent")),
                (
                    "status",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (1, "Awaiting review"),
                            (2, "Approved"),
                            (3, "Rejected"),
                            (4, "Awaiting second review"),
                        ],
                        default=1,
                        verbose_name="status",
                    ),
                ),
                (
                    "del_flag",
                    models.CharField(
                        choices=[("0", "No"), ("1", "Yes")],
                        default="0",
                        max_length=1,
                        verbose_name="deleted",
                    ),
                ),
                ("review_note", models.TextField(blank=True, verbose_name="last review comment")),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="submitted"
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="author",
                    ),
                ),
                (
                    "first_reviewer",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="first reviewer",
                    ),
                ),
            ],
            options={
                "verbose_name": "exam report",
                "verbose_name_plural": "exam reports",
                "permissions": [
                    ("review_examreport", "Can review exam reports"),
                    (
                        "second_review_examreport",
                        "Can give urgent exam reports their second review",
                    ),
                ],
                "indexes": [
                    models.Index(
                        fields=["status", "del_flag", "-urgent", "created_at", "id"],
                        name="exams_queue",
                    ),
                    models.Index(
                        fields=["status", "del_flag", "created_at", "id"], name="exams_oldest"
                    ),
                ],
            },
        ),
    ]
