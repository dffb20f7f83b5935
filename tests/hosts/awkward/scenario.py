import re
from datetime import datetime, timedelta

from django.core.management import call_command
from django.test import Client, TransactionTestCase

from loanlocks import locks
from reviewlocks import queues

from .models import Invoice, Person

ROOT = "/deep/down/"


class Scenario(TransactionTestCase):
    def setUp(self):
        call_command("collectstatic", interactive=False, verbosity=0)
        self.person = Person.objects.create(email="o'hara{1}@example.com", is_superuser=True)
        self.client.force_login(self.person)

    def get(self, *paths):
        for path in paths:
            page = self.client.get(ROOT + path)
            assert page.status_code == 200, path
            for link in re.findall(r'(?:href|src|action|data-url)="(/[^"]*)"', page.text):
                assert link == "/" or re.match(ROOT + r"|/static/.*\.[0-9a-f]{12}\.", link), link
        return page

    def test_reviewing(self):
        first, second = Invoice.objects.create(), Invoice.objects.create()
        queue, report = queues.get("invoices"), f"work/invoices/report/{first.pk}/"
        self.client.post(ROOT + "work/invoices/next/")
        holder = queue.holder(first.pk)
        assert holder.user_id == self.person.pk
        assert abs(holder.expires_at - datetime.now() - timedelta(hours=1)) < timedelta(minutes=1)
        page = self.get("work/", "work/invoices/", "office/reviewlocks/reviewlock/", report)
        form = {"token": holder.token, "fingerprint": page.context["fingerprint"], "page": "p"}
        assert self.client.post(ROOT + report + "heartbeat/", form).json()["state"] == "held"
        assert Client().post(ROOT + report + "heartbeat/", form).status_code == 401
        following = self.client.post(ROOT + report, form | {"decision": "approve"})
        assert str(second.pk) in following.url
        invoice = f"office/awkward/invoice/{second.pk}/"
        self.get("work/board/", "office/reviewlocks/reviewevent/", invoice + "change/")
        assert Client().post(ROOT + invoice + "review-lock/", form).status_code == 401
        self.assertContains(self.get("office/awkward/invoice/"), "{1}@example.com")

    def test_loans(self):
        request = {"loan_id": 1234, "trade_code": "PAY"}
        assert Client().post(ROOT + "api/loan-locks/", request).status_code == 403
        assert Client().get(ROOT + "api/review-queues/").status_code == 403
        hold = self.client.post(ROOT + "api/loan-locks/", request).json()
        assert abs(datetime.fromisoformat(hold["locked_at"]) - datetime.now()) < timedelta(
            minutes=1
        )
        base = "office/loanlocks/loaninvoicelock/"
        self.get(
            base, base + "1234/change/?at=2026-01-01T02:14", base + "force-release/?hold=1:1234"
        )
        self.client.post(ROOT + base + "force-release/", {"hold": "1:1234", "reason": "test"})
        assert locks.holder(1234) is None
        self.get("office/", "office/loanlocks/loanlockhistory/")
