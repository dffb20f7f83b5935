from datetime import date
from decimal import Decimal

import pytest

from locksite.lending.models import Loan


@pytest.fixture
def make_loans(transactional_db):
    def make(count=1, **fields):
        fields = {
            "borrower": "Pat Specimen",
            "principal": Decimal(36500),
            "balance": Decimal(0 if fields.get("status") == "approved" else 36500),
            "status": "active",
            "annual_rate": Decimal(10),
            "due_on": date(2099, 1, 1),
        } | fields
        last = Loan.objects.order_by("pk").values_list("pk", flat=True).last() or 0
        Loan.objects.bulk_create((Loan(**fields) for _ in range(count)), batch_size=2000)
        return list(Loan.objects.filter(pk__gt=last).order_by("pk").values_list("pk", flat=True))

    return make


def state(loan_id):
    return Loan.objects.values_list("status", "balance").get(pk=loan_id)
