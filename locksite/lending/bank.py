"""A pretend bank. Like a real one it is outside our transactions, and honours idempotency keys.

Like a real bank's sandbox, it has trouble on request. A borrower whose last name is Timeout is
paid, but the first answer is lost. For one named Offline, it is never reached.
"""

from django.db.models import F

from .models import BankPayment, Loan


def pay(loan: Loan, idempotency_key: str) -> None:
    last_name = loan.borrower.rpartition(" ")[2].casefold()
    if last_name == "offline":
        raise TimeoutError("The bank did not answer within 30 s.")
    payment, is_new = BankPayment.objects.get_or_create(
        idempotency_key=idempotency_key, defaults={"amount": loan.principal}
    )
    BankPayment.objects.filter(pk=payment.pk).update(requests=F("requests") + 1)
    if last_name == "timeout" and is_new:
        raise TimeoutError("The bank did not answer within 30 s.")


def has_paid(idempotency_key: str) -> bool:
    return BankPayment.objects.filter(idempotency_key=idempotency_key).exists()
