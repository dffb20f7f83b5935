from decimal import Decimal
from hashlib import sha256
from typing import Any

from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

CENT = Decimal("0.01")
MAX_BALANCE = Decimal("999999999999.99")  # the most that a money column holds


def money(name: Any, **options: Any) -> models.DecimalField:
    return models.DecimalField(name, max_digits=14, decimal_places=2, **options)


class Loan(models.Model):
    """Its status, balance and owner change only in a trade, under the loan's lock."""

    class Status(models.TextChoices):
        APPROVED = "approved", _("Approved")
        ACTIVE = "active", _("Active")
        REPAID = "repaid", _("Repaid")
        WRITTEN_OFF = "written_off", _("Written off")

    borrower = models.CharField(_("borrower"), max_length=100)
    principal = money(_("principal"), validators=[MinValueValidator(CENT)])
    annual_rate = models.DecimalField(
        _("annual rate (%)"),
        max_digits=5,
        decimal_places=2,
        null=True,
        validators=[MinValueValidator(0)],
    )
    due_on = models.DateField(_("due on"))
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.APPROVED)
    balance = money(_("balance"), default=0)
    owner = models.CharField(_("owner"), max_length=100, default="Example Lending")
    disbursed_on = models.DateField(_("disbursed on"), null=True, editable=False)
    # Set on loans from before locks had idempotency keys. The bank may know the payout by this
    # key, so it must never be asked for under another.
    earlier_bank_key = models.CharField(max_length=64, db_default="", editable=False)

    class Meta:
        verbose_name = _("loan")
        verbose_name_plural = _("loans")
        default_permissions = ["add", "view"]
        permissions = [("trade", "Can run trades on loans")]

    def __str__(self) -> str:
        return f"#{self.pk} {self.borrower}"

    @property
    def fingerprint(self) -> str:
        """Stands for all that trades change, to tell whether a page about this loan is outdated."""
        return sha256(f"{self.status} {self.balance:.2f} {self.owner}".encode()).hexdigest()[:16]


class Posting(models.Model):
    """A change to what the borrower owes. A loan's balance is the sum of its postings."""

    class Kind(models.TextChoices):
        DISBURSEMENT = "disbursement", _("Disbursement")
        REPAYMENT = "repayment", _("Repayment")
        WRITE_OFF = "write_off", _("Write-off")
        REVERSAL = "reversal", _("Reversal")
        TRANSFER = "transfer", _("Transfer")
        INTEREST = "interest", _("Interest")
        PENALTY = "penalty", _("Penalty")

    loan = models.ForeignKey(Loan, models.PROTECT, related_name="postings", verbose_name=_("loan"))
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    amount = money(_("amount"))
    serial_no = models.CharField(_("serial"), max_length=64)
    note = models.CharField(_("note"), max_length=255, blank=True)
    created_at = models.DateTimeField(_("time"), default=timezone.now)

    class Meta:
        verbose_name = _("posting")
        verbose_name_plural = _("postings")
        default_permissions = ["view"]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} {self.amount} (#{self.loan_id})"


class BankPayment(models.Model):
    """The pretend bank's own record. Nothing else in the site writes it."""

    idempotency_key = models.CharField(max_length=64, unique=True)
    amount = money(_("amount"))
    requests = models.PositiveIntegerField(default=0)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.idempotency_key


class InterestRun(models.Model):
    """One pass over the loans for one day. Its chunks say how far it has come."""

    day = models.DateField(_("day"))
    started_by = models.CharField(_("started by"), max_length=150, blank=True)
    started_at = models.DateTimeField(_("started at"), default=timezone.now)
    loans = models.PositiveIntegerField(_("loans"), null=True)  # None until all are sent out

    class Meta:
        verbose_name = _("interest run")
        verbose_name_plural = _("interest runs")
        default_permissions = []  # that for viewing its chunks covers it

    def __str__(self) -> str:
        return f"#{self.pk} {self.day}"


class InterestChunk(models.Model):
    """What a run did with one chunk of loans."""

    run = models.ForeignKey(InterestRun, models.CASCADE, related_name="chunks", db_index=False)
    first_loan = models.BigIntegerField(_("first loan"))
    done = models.PositiveIntegerField(_("done"))
    already_done = models.PositiveIntegerField(_("done before"))
    not_due = models.PositiveIntegerField(_("not due"), default=0)
    skipped = models.JSONField(_("skipped"), default=dict)  # loan id -> the trade that held it
    failed = models.JSONField(_("failed"), default=dict)  # loan id -> the error
    finished_at = models.DateTimeField(_("time"), default=timezone.now)

    class Meta:
        verbose_name = _("interest result")
        verbose_name_plural = _("interest results")
        default_permissions = ["view"]
        constraints = [models.UniqueConstraint(fields=["run", "first_loan"], name="lending_chunk")]

    def __str__(self) -> str:
        return f"#{self.first_loan}"
