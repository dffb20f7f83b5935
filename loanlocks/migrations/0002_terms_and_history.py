from typing import Any

from django.core.management import CommandError
from django.db import migrations, models

import loanlocks.fields


def refuse_to_drop_columns(apps: Any, schema_editor: Any) -> None:
    """SQLite adds a column by copying the table, with only the columns that Django knows."""
    connection = schema_editor.connection
    if connection.vendor != "sqlite":
        return
    meta = apps.get_model("loanlocks", "LoanInvoiceLock")._meta
    with connection.cursor() as cursor:
        columns = connection.introspection.get_table_description(cursor, meta.db_table)
    if extra := {column.name.lower() for column in columns} - {f.column for f in meta.fields}:
        raise CommandError(
            f"Adopting {meta.db_table} on SQLite would lose its columns "
            f"{', '.join(sorted(extra))}. Move them to another table first."
        )


class Migration(migrations.Migration):
    dependencies = [
        ("loanlocks", "0001_initial"),
    ]

    operations = [
        migrations.RunPython(refuse_to_drop_columns, migrations.RunPython.noop, atomic=False),
        migrations.CreateModel(
            name="LoanLockHistory",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("loan_id", loanlocks.fields.ExactCharField(max_length=64, verbose_name="loan")),
                (
                    "serial_no",
                    loanlocks.fields.ExactCharField(max_length=64, verbose_name="serial"),
                ),
                (
                    "trade_code",
                    loanlocks.fields.ExactCharField(max_length=64, verbose_name="trade"),
                ),
                (
                    "description",
                    models.CharField(blank=True, max_length=255, verbose_name="description"),
                ),
                ("version", models.BigIntegerField(verbose_name="version")),
                ("grant_id", models.BigIntegerField(default=0, editable=False)),
                ("locked_by", models.CharField(blank=True, max_length=255, verbose_name="holder")),
                ("locked_at", loanlocks.fields.UTCDateTimeField(null=True, verbose_name="from")),
                ("ended_at", loanlocks.fields.UTCDateTimeField(verbose_name="end time")),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("expired", "Expired"),
                            ("forced", "Forced"),
                        ],
                        max_length=16,
                        verbose_name="outcome",
                    ),
                ),
                ("once", models.BooleanField(default=False, verbose_name="once only")),
                ("completed", models.BooleanField(null=True, verbose_name="trade completed")),
                ("error", models.CharField(blank=True, max_length=1000, verbose_name="error")),
                (
                    "forced_by",
                    models.CharField(blank=True, max_length=255, verbose_name="forced by"),
                ),
                ("reason", models.CharField(blank=True, max_length=1000, verbose_name="reason")),
            ],
            options={
                "verbose_name": "ended hold",
                "verbose_name_plural": "lock history",
                "default_permissions": ["view"],
            },
        ),
        migrations.AlterModelOptions(
            name="loaninvoicelock",
            options={
                "default_permissions": ["view"],
                "permissions": [
                    ("acquire", "Can take loan locks through the HTTP API"),
                    ("force_release", "Can force-release loan locks"),
                ],
                "verbose_name": "loan lock",
                "verbose_name_plural": "loan locks",
            },
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="api_user",
            field=models.CharField(db_default="", max_length=255),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="error",
            field=models.CharField(db_default="", max_length=1000),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="expire_time",
            field=loanlocks.fields.UTCDateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="grant_id",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="keep",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="lease",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="locked_by",
            field=models.CharField(db_default="", max_length=255),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="once",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="terms_version",
            field=models.BigIntegerField(db_default=-1),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="create_time",
            field=loanlocks.fields.UTCDateTimeField(null=True, verbose_name="created at"),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="loan_id",
            field=loanlocks.fields.ExactCharField(
                max_length=64, primary_key=True, serialize=False, verbose_name="loan"
            ),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="lock_serial_no",
            field=loanlocks.fields.ExactCharField(max_length=64, null=True, verbose_name="serial"),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="lock_status",
            field=models.CharField(
                choices=[("0", "Free"), ("1", "Held")],
                db_default="0",
                max_length=1,
                null=True,
                verbose_name="status",
            ),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="lock_time",
            field=loanlocks.fields.UTCDateTimeField(null=True, verbose_name="locked at"),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="lock_trade_code",
            field=loanlocks.fields.ExactCharField(max_length=64, null=True, verbose_name="trade"),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="lock_trade_description",
            field=models.CharField(max_length=255, null=True, verbose_name="description"),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="lock_version",
            field=models.BigIntegerField(db_default=0, null=True, verbose_name="version"),
        ),
        migrations.AlterField(
            model_name="loaninvoicelock",
            name="update_time",
            field=loanlocks.fields.UTCDateTimeField(null=True, verbose_name="updated at"),
        ),
        migrations.AddIndex(
            model_name="loaninvoicelock",
            index=models.Index(fields=["lock_status", "expire_time"], name="loanlocks_expiry"),
        ),
        migrations.AddIndex(
            model_name="loanlockhistory",
            index=models.Index(fields=["loan_id", "serial_no"], name="loanlocks_history_loan"),
        ),
        migrations.AddIndex(
            model_name="loanlockhistory",
            index=models.Index(fields=["ended_at", "id"], name="loanlocks_history_time"),
        ),
    ]
