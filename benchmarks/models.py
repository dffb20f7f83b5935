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
