"""Apart from the changes to the tables, which PostgreSQL will not mix with these writes."""

import json
from typing import Any

from django.db import migrations
from django.db.models import F

CHANGE = 2  # the admin log's flag
# The log names the changed fields by their labels, in English.
CONTENT = {"Patient", "Modality", "Findings", "Impression", "Urgent"}


def fill(apps: Any, schema_editor: Any) -> None:
    using = schema_editor.connection.alias
    reports = apps.get_model("exams", "ExamReport").objects.using(using)
    reports.update(queued_at=F("created_at"))
    changes = apps.get_model("admin", "LogEntry").objects.using(using)
    for change in changes.filter(
        content_type__app_label="exams",
        content_type__model="examreport",
        action_flag=CHANGE,
        change_message__startswith='[{"changed"',
    ):
        if CONTENT.intersection(json.loads(change.change_message)[0]["changed"]["fields"]):
            for report in reports.filter(pk=change.object_id):
                report.editors.add(change.user_id)


class Migration(migrations.Migration):
    dependencies = [
        ("exams", "0002_editors_and_queued_at"),
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("contenttypes", "0002_remove_content_type_name"),
    ]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
