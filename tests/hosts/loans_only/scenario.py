from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.checks import run_checks
from django.db import connections
from django.test import TransactionTestCase

from loanlocks import locks
from loanlocks.models import LoanInvoiceLock, LoanLockHistory


class Scenario(TransactionTestCase):
    databases = "__all__"

    def test_locks_live_where_the_router_writes_them(self):
        with locks.acquire(1, trade_code="PAY") as lock, lock.guard():
            assert connections["ledger"].in_atomic_block
            assert not connections["default"].in_atomic_block
        locks.acquire(1, trade_code="PAY", timeout=0.001)
        locks.acquire_many([1, 2], trade_code="PAY", serial_no="BATCH-9", wait=10)
        self.client.force_login(User.objects.create_superuser("boss"))
        self.assertContains(self.client.get("/admin/loanlocks/loaninvoicelock/"), "BATCH-9")
        form = {"hold": "1:2", "reason": "test"}
        self.client.post("/admin/loanlocks/loaninvoicelock/force-release/", form)
        assert (locks.holder(2), locks.sweep()) == (None, 0)
        assert LoanLockHistory.objects.using("ledger").count() == 3
        assert not LoanInvoiceLock.objects.using("default").exists()

    def test_a_holder_reads_from_the_primary(self):
        Group.objects.create(name="0")  # the replica never gets it
        for _ in range(30):
            with locks.acquire(1, trade_code="PAY") as lock, lock.guard():
                balance = Group.objects.get()
                balance.name = str(int(balance.name) + 1)
                balance.save()
        assert Group.objects.using("default").get().name == "30"
        assert not Group.objects.exists()

    def test_a_check_asks_for_the_router_to_come_first(self):
        ours, theirs = settings.DATABASE_ROUTERS
        for routers in ([theirs], [theirs, ours]):
            with self.settings(DATABASE_ROUTERS=routers):
                assert "loanlocks.W007" in [message.id for message in run_checks()]

    def test_a_check_says_what_guard_covers(self):
        (warning,) = run_checks()
        assert "guard() is a transaction on the database 'ledger' alone" in warning.msg
