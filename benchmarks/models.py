"""Tables for the baselines that we wrote ourselves."""

from django.db import models


class ClassicLock(models.Model):
    loan_id = models.CharField(max_length=64, primary_key=True)
    lock_status = models.CharField(max_length=1, default="0")
    lock_serial_no = models.CharField(max_length=64, null=True)
    lock_trade_code = models.CharField(max_length=64, null=True)
    lock_version = models.BigIntegerField(default=0)
    lock_time = models.DateTimeField(null=True)
    update_time = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.loan_id


class PaidKey(models.Model):
    key = models.CharField(max_length=64, primary_key=True)

    def __str__(self) -> str:
        return self.key


class Account(models.Model):
    def __str__(self) -> str:
        return str(self.pk)


class Entry(models.Model):
    """Every contender's posting."""

    loan_id = models.BigIntegerField()

    def __str__(self) -> str:
        return str(self.loan_id)


class LeasedReport(models.Model):
    """ExamReport's columns and index, and a lease."""

    patient_name = models.CharField(max_length=100)
    modality = models.CharField(max_length=20)
    findings = models.TextField()
    impression = models.TextField()
    urgent = models.BooleanField()
    status = models.PositiveSmallIntegerField()
    del_flag = models.CharField(max_length=1)
    author_id = models.IntegerField(null=True)
    first_reviewer_id = models.IntegerField(null=True)
    review_note = models.TextField()
    created_at = models.DateTimeField()
    leased_to = models.IntegerField(null=True)
    leased_until = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["status", "del_flag", "-urgent", "created_at", "id"], name="leased"
            )
        ]

    def __str__(self) -> str:
        return self.patient_name
