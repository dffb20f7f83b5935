"""The classic table alone, so that `migrate --fake-initial` adopts an existing one."""

from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="LoanInvoiceLock",
            fields=[
                ("loan_id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("lock_status", models.CharField(max_length=1, null=True, db_default="0")),
                ("lock_serial_no", models.CharField(max_length=64, null=True)),
                ("lock_trade_code", models.CharField(max_length=64, null=True)),
                ("lock_trade_description", models.CharField(max_length=255, null=True)),
                ("lock_version", models.BigIntegerField(null=True, db_default=0)),
                ("lock_time", models.DateTimeField(null=True)),
                ("create_time", models.DateTimeField(null=True)),
                ("update_time", models.DateTimeField(null=True)),
            ],
            options={"db_table": "asset_loan_invoice_lock_info"},
        ),
    ]
