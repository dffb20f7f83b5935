"""The demo's accounts and data. Every person and finding is made up."""

import random
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import cycle, product
from typing import Any, NamedTuple

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.utils import timezone

from loanlocks import locks
from locksite.exams.models import ExamReport
from locksite.lending import trades
from locksite.lending.models import Loan
from reviewlocks import queues
from reviewlocks.models import ReviewEvent


class Account(NamedTuple):
    full_name: str
    group: str
    role: str


ACCOUNTS = {
    "admin": Account("Ada Example", "Reviewers", "everything, with the loan book and its locks"),
    "lead": Account("Lena Standin", "Review leads", "the review board"),
    "alice": Account("Alice Sample", "Reviewers", "a reviewer"),
    "bob": Account("Bob Placeholder", "Reviewers", "another reviewer"),
}

NAMES = [
    f"{first} {last}"
    for last, first in product(
        ["Specimen", "Mockford", "Testerly", "Dummett", "Fictor"],
        ["Pat", "Sam", "Lee", "Robin", "Kim", "Jo", "Noor", "Mika"],
    )
]
# The pretend bank knows these last names. The final loan's payout is left broken off.
BANK_TROUBLE = ["Tim Timeout", "Tess Timeout", "Toni Timeout", "Olly Offline"]
OBJECTIONS = ["Which side is meant?", "The size differs from the image.", "Compare with last year."]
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
    """Needs Redis, as the past reviews go through the real queues."""
    with transaction.atomic():
        create_accounts(passwords)
        reviewed = _reports(NAMES[::-1] + NAMES[:20], newest=timedelta(hours=3), apart=95)
        _reports(NAMES, newest=timedelta(minutes=7), apart=7)
        loans = _loans(NAMES[:-21:-1] + BANK_TROUBLE)
    _review(reviewed)
    for loan in loans[:12]:
        trades.disburse(loan.pk, by="demo")
    trades.repay(loans[0].pk, Decimal("250.00"), "PAY-0001", by="demo")
    locks.acquire(loans[1].pk, trade_code="REPAY", serial_no="PAY-0002", locked_by="teller 7")
    with suppress(TimeoutError):
        trades.disburse(loans[-1].pk, by="worker")


def create_accounts(passwords: dict[str, str]) -> None:
    for username, password in passwords.items():
        account = ACCOUNTS[username]
        first, last = account.full_name.split()
        make = User.objects.create_superuser if username == "admin" else User.objects.create_user
        user = make(username, "", password, first_name=first, last_name=last)
        user.groups.add(Group.objects.get(name=account.group))


def _reports(patients: list[str], newest: timedelta, apart: int) -> list[ExamReport]:
    """Submitted `apart` minutes from one another, oldest first."""
    reports = []
    for number, (name, exam) in enumerate(zip(patients, cycle(EXAMS), strict=False)):
        age = newest + timedelta(minutes=apart * (len(patients) - 1 - number))
        modality, findings, impression = exam
        submitted = timezone.now() - age
        report = ExamReport.objects.create(
            patient_name=name,
            modality=modality,
            findings=findings,
            impression=impression,
            urgent=modality == "CT head" and number < 20,
            created_at=submitted,
            queued_at=submitted,
        )
        reports.append(report)
    return reports


def _review(reports: list[ExamReport]) -> None:
    """Decide each report, and date the decision soon after its submission."""
    chance = random.Random(1)
    reviewers = list(User.objects.filter(username__in=["alice", "bob", "lead"]).order_by("pk"))

    def decide(queue_name: str, report: ExamReport, user: User, decision: str, **data: Any) -> None:
        queue = queues.get(queue_name)
        token = queue.claim(report.pk, user).token
        queue.submit(report.pk, user, token, decision, {"impression": report.impression, **data})
        report.queued_at += timedelta(minutes=chance.randint(5, 80))
        events = ReviewEvent.objects.filter(token=token)
        events.update(created_at=report.queued_at)
        events.exclude(decision="").update(seconds_held=chance.randint(25, 240))

    for report in reports:
        first, second = chance.sample(reviewers, 2)
        if not report.urgent and chance.random() < 0.2:
            decide("exams", report, first, "reject", comment=chance.choice(OBJECTIONS))
            continue
        decide("exams", report, first, "approve")
        if report.urgent:
            decide("second-review", report, second, "confirm", clinician_told=True)


def _loans(borrowers: list[str]) -> list[Loan]:
    return [
        Loan.objects.create(
            borrower=name,
            principal=Decimal(2500 + 750 * number),
            annual_rate=Decimal("6.50") + number % 4,
            due_on=timezone.localdate() + timedelta(days=45 * (number - 2)),
        )
        for number, name in enumerate(borrowers)
    ]
