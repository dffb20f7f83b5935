"""Random sequences of calls, compared with a dictionary that does the same."""

from collections import Counter
from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, LoanLockError, LockHeld, LockLost
from loanlocks.models import LoanInvoiceLock, LoanLockHistory

from .helpers import let_time_pass, take, take_many

LOANS = ["a", "A", "b"]
loans, serials = st.sampled_from(LOANS), st.sampled_from(["s", "t"])
trades = st.sampled_from(["PLAIN", "KEEP", "ONCE", "PAY"])


@dataclass
class Held:
    trade: str
    serial: str
    version: int
    kept: bool
    overdue: bool = False


def error_of(call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except LoanLockError as error:
        return type(error)


class Locks(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        LoanInvoiceLock.objects.all().delete()
        LoanLockHistory.objects.all().delete()
        self.held, self.versions, self.done, self.history = {}, Counter(), set(), []
        self.handles = []

    def refusal(self, loan, trade, serial):
        if trade in ("ONCE", "PAY") and (loan, trade, serial) in self.done:
            return AlreadyCompleted
        hold = self.held.get(loan)
        return LockHeld if hold and (hold.kept or not hold.overdue) else None

    def grant(self, lock):
        loan = lock.loan_id
        if loan in self.held:
            self.end(loan, "expired")
        self.versions[loan] += 1
        kept = lock.trade_code in ("KEEP", "PAY")
        self.held[loan] = Held(lock.trade_code, lock.serial_no, self.versions[loan], kept)
        self.handles.append(lock)

    def end(self, loan, outcome, completed=False):
        hold = self.held.pop(loan)
        self.versions[loan] += 1
        self.history.append((loan, hold.version, outcome))
        if completed:
            self.done.add((loan, hold.trade, hold.serial))

    @rule(loan=loans, trade=trades, serial=serials)
    def acquire(self, loan, trade, serial):
        expected = self.refusal(loan, trade, serial)
        assert error_of(lambda: self.grant(take(loan, trade, serial_no=serial))) == expected

    @rule(ids=st.lists(loans, unique=True), trade=trades, serial=serials, skip=st.booleans())
    def acquire_many(self, ids, trade, serial, skip):
        refused = {loan: why for loan in ids if (why := self.refusal(loan, trade, serial))}
        if refused and not skip:
            assert error_of(take_many, ids, trade, serial_no=serial) in refused.values()
            return
        batch = take_many(ids, trade, serial_no=serial, skip_held=skip)
        assert {loan: type(error) for loan, error in batch.skipped.items()} == refused
        for lock in batch:
            self.grant(lock)

    @precondition(lambda self: self.handles)
    @rule(back=st.integers(0, 3), verb=st.sampled_from(["renew", "guard", "release", "raise"]))
    def use_a_handle(self, back, verb):
        lock = self.handles[~back % len(self.handles)]
        hold = self.held.get(lock.loan_id)
        ours = hold is not None and hold.version == lock.version

        def guard():
            with lock.guard():
                pass

        if verb == "raise":
            self.handles.remove(lock)
            lock.__exit__(KeyError, KeyError(), None)
        else:
            call = guard if verb == "guard" else getattr(lock, verb)
            assert error_of(call) == (None if ours else LockLost)
        if ours:
            hold.overdue &= verb != "renew"
            hold.kept |= verb == "guard" and hold.trade == "ONCE"
            if verb == "release":
                self.end(lock.loan_id, "completed", completed=True)
            elif verb == "raise" and not hold.kept:
                self.end(lock.loan_id, "failed")

    @rule(loan=loans, serial=serials)
    def resume(self, loan, serial):
        hold = self.held.get(loan)
        if hold and hold.serial == serial:
            self.handles.append(locks.resume(loan, serial_no=serial, version=hold.version))
            self.versions[loan] += 1
            hold.version, hold.overdue = self.versions[loan], False
        else:
            assert error_of(locks.resume, loan, serial_no=serial) is LockLost

    @rule(loan=loans, stale=st.booleans(), completed=st.booleans())
    def force(self, loan, stale, completed):
        terms = {"version": self.versions[loan] - stale, "by": "me", "reason": "why"}
        works = loan in self.held and not stale
        result = error_of(locks.force_release, loan, completed=completed, **terms)
        assert result == (None if works else LockLost)
        if works:
            self.end(loan, "forced", completed)

    @rule()
    def time_passes(self):
        let_time_pass()
        for hold in self.held.values():
            hold.overdue = True

    @rule()
    def sweep(self):
        due = [loan for loan, hold in self.held.items() if hold.overdue and not hold.kept]
        assert locks.sweep() == len(due)
        for loan in due:
            self.end(loan, "expired")

    @invariant()
    def agrees(self):
        def summary(hold):
            return hold and (hold.version, hold.overdue)

        assert [summary(locks.holder(n)) for n in LOANS] == [
            summary(self.held.get(n)) for n in LOANS
        ]
        recorded = LoanLockHistory.objects.values_list("loan_id", "version", "outcome")
        assert sorted(recorded) == sorted(self.history)


def test_the_locks_behave_as_the_model_does():
    run(Locks, settings=settings(max_examples=60, derandomize=True, deadline=None, database=None))
