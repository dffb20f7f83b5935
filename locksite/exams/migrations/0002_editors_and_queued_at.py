import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("exams", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="examreport",
            name="editors",
            field=models.ManyToManyField(
                blank=True,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="rewritten by",
            ),
        ),
        migrations.AddField(
            model_name="examreport",
            name="queued_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, verbose_name="in this queue since"
            ),
        ),
        migrations.RemoveIndex(model_name="examreport", name="exams_oldest"),
        migrations.AddIndex(
            model_name="examreport",
            index=models.Index(
                fields=["status", "del_flag", "queued_at", "id"], name="exams_longest"
            ),
        ),
    ]
