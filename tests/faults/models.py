"""No constraint here protects anything: only the locks do."""

from django.db import models


class Posting(models.Model):
    """Of a payout."""

    loan = models.CharField(max_length=16)

    def __str__(self):
        return self.loan


class Entry(models.Model):
    """A guarded write."""

    loan = models.CharField(max_length=16, db_index=True)
    trade = models.CharField(max_length=16)
    serial = models.CharField(max_length=64)
    version = models.BigIntegerField()  # as the handle believed
    version_in_row = models.BigIntegerField()  # as plain SQL read it, last thing in the guard
    number = models.BigIntegerField()  # one more than the loan's last entry, read before the guard

    def __str__(self):
        return f"{self.loan} #{self.number}"


class Report(models.Model):
    done = models.BooleanField(default=False, db_index=True)

    def __str__(self):
        return str(self.pk)


class Verdict(models.Model):
    report = models.BigIntegerField()
    delta = models.SmallIntegerField()  # 1 for a decision, and -1 for its undo

    def __str__(self):
        return str(self.report)
