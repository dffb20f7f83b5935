"""The demo's accounts and data. Every person and finding is made up."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import cycle, product

from django.contrib.auth.models import Group, Permission, User
from django.db import transaction
from django.utils import timezone

from loanlocks import locks
from locksite.exams.models import ExamReport
from locksite.lending import bank, trades
from locksite.lending.models import Loan

ACCOUNTS = {"admin": "Ada Example", "alice": "Alice Sample", "bob": "Bob Placeholder"}

NAMES = [
    f"{first} {last}"
    for last, first in product(
        ["Specimen", "Mockford", "Testerly", "Dummett", "Fictor"],
        ["Pat", "Sam", "Lee", "Robin", "Kim", "Jo", "Noor", "Mika"],
    )
]
EXAMS = [
    (
        "CT chest",
        "A 4 mm solid nodule lies in the right upper lobe. No consolidation or pleural fluid.\n\n"
        "The mediastinal nodes are not enlarged, and the heart is of normal size.",
        "One small nodule. A repeat scan in twelve months is suggested.",
    ),
    (
        "MRI knee",
        "A horizontal tear runs through the posterior horn of the medial meniscus. The cruciate "
        "and collateral ligaments are intact. There is a small effusion.",
        "Medial meniscal tear, with a small effusion of the joint.",
    ),
    (
        "X-ray wrist",
        "A transverse fracture crosses the distal radius, with 10 degrees of dorsal tilt. The "
        "joint surface and the carpal bones are intact.",
        "Fracture of the distal radius, outside the joint, slightly tilted.",
    ),
    (
        "US abdomen",
        "The gallbladder holds several mobile stones of up to 9 mm. Its wall is thin and the bile "
        "ducts are not dilated. The liver, spleen and kidneys look normal.",
        "Gallstones, with no sign of inflammation or of obstruction.",
    ),
    (
        "CT head",
        "A crescent of fresh blood, 6 mm deep, overlies the left hemisphere. The midline is "
        "shifted by 2 mm. No fracture is seen.",
        "Acute left subdural haematoma. Needs a neurosurgical opinion today.",
    ),
]


def is_needed() -> bool:
    return not any(model.objects.exists() for model in (User, Loan, ExamReport))


def create(passwords: dict[str, str]) -> None:
    with transaction.atomic():
        _accounts(passwords)
        _reports()
        loans = _loans()
    for loan in loans[:12]:
        trades.disburse(loan.pk, by="demo")
    trades.repay(loans[0].pk, Decimal("250.00"), "PAY-0001", by="demo")
    locks.acquire(loans[1].pk, trade_code="REPAY", serial_no="PAY-0002", locked_by="teller 7")
    _broken_off_disbursement(loans[12])


def _accounts(passwords: dict[str, str]) -> None:
    reviewers = Group.objects.create(name="Reviewers")
    reviewers.permissions.set(Permission.objects.filter(codename__endswith="review_examreport"))
    for username, full_name in ACCOUNTS.items():
        first, last = full_name.split()
        make = User.objects.create_superuser if username == "admin" else User.objects.create_user
        user = make(username, "", passwords[username], first_name=first, last_name=last)
        user.groups.add(reviewers)


def _reports() -> None:
    now = timezone.now()
    ExamReport.objects.bulk_create(
        ExamReport(
            patient_name=name,
            modality=modality,
            findings=findings,
            impression=impression,
            urgent=modality == "CT head" and number < 20,
            created_at=now - timedelta(minutes=7 * (len(NAMES) - number)),
        )
        for number, (name, (modality, findings, impression)) in enumerate(
            zip(NAMES, cycle(EXAMS), strict=False)
        )
    )


def _loans() -> list[Loan]:
    return [
        Loan.objects.create(
            borrower=name,
            principal=Decimal(2500 + 750 * number),
            annual_rate=Decimal("6.50") + number % 4,
            due_on=timezone.localdate() + timedelta(days=45 * (number - 2)),
        )
        for number, name in enumerate(NAMES[:-21:-1])
    ]


def _broken_off_disbursement(loan: Loan) -> None:
    serial = trades.disbursement_serial(loan.pk)
    with (
        suppress(TimeoutError),
        locks.acquire(loan.pk, trade_code="DISBURSE", serial_no=serial, locked_by="worker"),
    ):
        bank.pay(loan, idempotency_key=serial)
        raise TimeoutError("The bank did not answer within 30 s.")
