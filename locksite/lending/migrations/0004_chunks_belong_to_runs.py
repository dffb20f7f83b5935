import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("lending", "0003_fill_loans_and_runs")]

    operations = [
        migrations.RemoveField(model_name="interestchunk", name="day"),
        migrations.AlterField(
            model_name="interestchunk",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="chunks",
                to="lending.interestrun",
            ),
        ),
        migrations.AddConstraint(
            model_name="interestchunk",
            constraint=models.UniqueConstraint(fields=("run", "first_loan"), name="lending_chunk"),
        ),
    ]
