"""A pretend bank. Like a real one it is outside our transactions, and honours idempotency keys."""

from django.db.models import F

from .models import BankPayment, Loan


def pay(loan: Loan, idempotency_key: str) -> None:
    payment, _ = BankPayment.objects.get_or_create(
        idempotency_key=idempotency_key, defaults={"amount": loan.principal}
    )
    BankPayment.objects.filter(pk=payment.pk).update(requests=F("requests") + 1)


def has_paid(idempotency_key: str) -> bool:
    return BankPayment.objects.filter(idempotency_key=idempotency_key).exists()
