from typing import Any

from django.db import migrations, models

import loanlocks.fields


def mark_kept_holds(apps: Any, schema_editor: Any) -> None:
    """A hold with an error was left by its owner, and has been announced."""
    rows = apps.get_model("loanlocks", "LoanInvoiceLock").objects.using(
        schema_editor.connection.alias
    )
    rows.filter(lock_status="1").exclude(error="").update(
        phase="left", lock_time=models.F("lock_time")
    )


class Migration(migrations.Migration):
    dependencies = [
        ("loanlocks", "0002_terms_and_history"),
    ]

    operations = [
        migrations.CreateModel(
            name="ApiAnswer",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("request", models.CharField(max_length=64)),
                ("status", models.SmallIntegerField()),
                ("body", models.TextField()),
                ("created_at", loanlocks.fields.UTCDateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AlterModelOptions(
            name="loaninvoicelock",
            options={
                "default_permissions": ["view"],
                "permissions": [
                    ("acquire", "Can take loan locks through the HTTP API"),
                    ("force_release", "Can force-release loan locks"),
                    ("reconcile", "Can reconcile loan locks"),
                    ("resume", "Can resume any loan lock through the HTTP API"),
                ],
                "verbose_name": "loan lock",
                "verbose_name_plural": "loan locks",
            },
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="alive_until",
            field=loanlocks.fields.UTCDateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="first_version",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="keep_alive",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="last_error",
            field=models.CharField(db_default="", max_length=1000),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="origin",
            field=models.CharField(db_default="", max_length=255),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="phase",
            field=models.CharField(db_default="working", max_length=8),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="reconcile",
            field=models.CharField(db_default="", max_length=255),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="reconcile_at",
            field=loanlocks.fields.UTCDateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="reconcile_tries",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="reconcile_until",
            field=loanlocks.fields.UTCDateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="resumed_by",
            field=models.CharField(db_default="", max_length=255),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="resumed_version",
            field=models.BigIntegerField(db_default=-1),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="seen_at",
            field=loanlocks.fields.UTCDateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="seen_lock_time",
            field=loanlocks.fields.UTCDateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="loaninvoicelock",
            name="seen_version",
            field=models.BigIntegerField(db_default=-1),
        ),
        migrations.AddField(
            model_name="loanlockhistory",
            name="origin",
            field=models.CharField(
                blank=True, db_default="", max_length=255, verbose_name="ran on"
            ),
        ),
        migrations.AddField(
            model_name="loanlockhistory",
            name="settled_by",
            field=models.CharField(
                blank=True, db_default="", max_length=255, verbose_name="settled by"
            ),
        ),
        migrations.AddField(
            model_name="loanlockhistory",
            name="superseded",
            field=models.BooleanField(db_default=False, verbose_name="corrected later"),
        ),
        migrations.AlterField(
            model_name="loanlockhistory",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("completed", "Completed"),
                    ("failed", "Failed"),
                    ("expired", "Expired"),
                    ("forced", "Forced"),
                    ("corrected", "Corrected"),
                ],
                max_length=16,
                verbose_name="outcome",
            ),
        ),
        migrations.RunPython(mark_kept_holds, migrations.RunPython.noop),
    ]
