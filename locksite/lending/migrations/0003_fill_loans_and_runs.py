"""Apart from the changes to the tables, which PostgreSQL will not mix with these writes."""

from datetime import timedelta
from typing import Any

from django.db import migrations
from django.db.models import CharField, OuterRef, Subquery, Value
from django.db.models.functions import Cast, Concat, TruncDate


def fill_loans(apps: Any, schema_editor: Any) -> None:
    loans = apps.get_model("lending", "Loan").objects.using(schema_editor.connection.alias)
    # Any of them may have been paid under this key, whatever its lock and its history say.
    key = Concat(Value("disburse-"), Cast("pk", CharField()))
    loans.filter(status="approved").update(earlier_bank_key=key)
    payouts = apps.get_model("lending", "Posting").objects.filter(
        loan=OuterRef("pk"), kind="disbursement"
    )
    days = payouts.order_by("pk").annotate(day=TruncDate("created_at")).values("day")
    loans.exclude(status="approved").update(disbursed_on=Subquery(days[:1]))


def gather_chunks_into_runs(apps: Any, schema_editor: Any) -> None:
    """A run ends where the day changes, a chunk comes again, or half an hour passes."""
    using = schema_editor.connection.alias
    runs = apps.get_model("lending", "InterestRun").objects.using(using)
    chunks = apps.get_model("lending", "InterestChunk").objects.using(using)
    passes: list[dict[int, Any]] = []
    last = None
    for chunk in chunks.order_by("day", "pk"):
        if (
            last is None
            or chunk.day != last.day
            or chunk.first_loan in passes[-1]
            or chunk.finished_at - last.finished_at > timedelta(minutes=30)
        ):
            passes.append({})
        passes[-1][chunk.first_loan] = last = chunk
    for found in (list(each.values()) for each in passes):
        loans = sum(c.done + c.already_done + len(c.skipped) + len(c.failed) for c in found)
        run = runs.create(day=found[0].day, started_at=found[0].finished_at, loans=loans)
        chunks.filter(pk__in=[chunk.pk for chunk in found]).update(run=run)


class Migration(migrations.Migration):
    dependencies = [("lending", "0002_interest_runs")]

    operations = [
        migrations.RunPython(fill_loans, migrations.RunPython.noop),
        migrations.RunPython(gather_chunks_into_runs, migrations.RunPython.noop),
    ]
