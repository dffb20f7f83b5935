import getpass
import json
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import fields
from datetime import datetime
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import router

from loanlocks import locks
from loanlocks.arguments import CONTROL, MAX_BATCH
from loanlocks.exceptions import LoanLockError
from loanlocks.locks import Hold
from loanlocks.models import LoanInvoiceLock, LoanLockHistory

ANSWERS = {"yes": True, "no": False}
HISTORY_SHOWN = 20
LIST_COLUMNS = ("loan_id", "state", "trade_code", "serial_no", "version", "locked_at", "error")
HISTORY_COLUMNS = (
    *("version", "trade_code", "serial_no", "ended_at", "outcome", "completed", "superseded"),
    *("settled_by", "forced_by", "reason", "error"),
)


class Command(BaseCommand):
    help = "List, show, reconcile and force-release loan locks."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="print JSON")
        actions = parser.add_subparsers(dest="action", required=True)

        def action(name: str, text: str, *, for_a_loan: bool = True) -> ArgumentParser:
            command = actions.add_parser(name, help=text, description=text)
            command.add_argument(
                "--json", dest="json_after", action="store_true", help="print JSON"
            )
            if for_a_loan:
                command.add_argument("loan_id")
            return command

        listing = action("list", "List the current holds.", for_a_loan=False)
        listing.add_argument("--state", choices=["attention", "waiting", "overdue"])
        listing.add_argument("--trade", help="only this trade code")
        action("show", f"Show a loan's hold and its last {HISTORY_SHOWN} ended holds.")
        reconcile = action("reconcile", "Run the hold's reconcile function now.")
        reconcile.add_argument(
            "--late",
            action="store_true",
            help="past reconcile_for: the bank has not paid, or still knows the key",
        )
        force = action("force-release", "Free the loan. This posts nothing.")
        correct = action("correct", "Change the answer that a force release gave.")
        for command in (force, correct):
            command.add_argument(
                "--hold-version", type=int, required=True, help="the version that `show` printed"
            )
            command.add_argument("--reason", required=True)
            command.add_argument(
                "--completed",
                type=str.lower,
                choices=ANSWERS,
                required=command is correct,
                help="whether the trade happened and is posted",
            )
        for command in (reconcile, force, correct):
            command.add_argument("--by", help="your name, for the history; default: your login")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        self.json = options["json"] or options.get("json_after")
        self.using = router.db_for_write(LoanInvoiceLock)
        try:
            getattr(self, action.replace("-", "_"))(**options)
        except LoanLockError as error:
            if self.json:
                self.print_json({"code": error.code, "detail": str(error)})
            raise CommandError(str(error)) from error

    def list(self, state: str | None, trade: str | None, **options: Any) -> None:
        rows = LoanInvoiceLock.objects.using(self.using).held()
        if state:
            rows = getattr(rows, {"attention": "needing_attention"}.get(state, state))()
        if trade:
            rows = rows.filter(lock_trade_code=trade)
        holds = [*map(_describe, _holds(sorted(rows.values_list("pk", flat=True))))]
        if self.json:
            self.print_json(holds)
        else:
            self.print_table(LIST_COLUMNS, holds, "No holds.")

    def show(self, loan_id: str, **options: Any) -> None:
        hold = locks.holder(loan_id)
        ended = LoanLockHistory.objects.using(self.using).filter(loan_id=loan_id)
        history = [*ended.order_by("-version", "-pk").values(*HISTORY_COLUMNS)[:HISTORY_SHOWN]]
        if self.json:
            self.print_json({"hold": hold and _describe(hold), "history": history})
            return
        for name, value in (_describe(hold) if hold else {"state": "free"}).items():
            if value not in ("", None):
                self.stdout.write(f"{name + ':':<17}{_text(value)}")
        self.stdout.write("")
        self.print_table(HISTORY_COLUMNS, history, "No hold has ended.")

    def reconcile(self, loan_id: str, by: str | None, late: bool, **options: Any) -> None:
        status = locks.reconcile(loan_id, by=by or getpass.getuser(), late=late)
        self.report(loan_id, str(status))
        if status == "held" and (hold := locks.holder(loan_id)) and hold.needs_attention:
            raise CommandError(f"Reconciling did not settle it: {_text(hold.last_error)}")

    def force_release(self, loan_id: str, **options: Any) -> None:
        locks.force_release(loan_id, **_verdict(**options))
        self.report(loan_id, "forced")

    def correct(self, loan_id: str, **options: Any) -> None:
        locks.correct(loan_id, **_verdict(**options))
        self.report(loan_id, "corrected")

    def report(self, loan_id: str, result: str) -> None:
        if self.json:
            self.print_json({"loan_id": loan_id, "result": result})
        else:
            self.stdout.write(f"Loan {loan_id}: {result}.")

    def print_json(self, value: Any) -> None:
        self.stdout.write(json.dumps(value, cls=DjangoJSONEncoder, indent=2))

    def print_table(self, columns: tuple[str, ...], rows: Any, if_empty: str) -> None:
        if not rows:
            self.stdout.write(if_empty)
            return
        lines = [columns, *(tuple(_text(row[name]) for name in columns) for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            self.stdout.write("  ".join(map(str.ljust, line, widths)).rstrip())


def _holds(ids: list[str]) -> Iterator[Hold]:
    for start in range(0, len(ids), MAX_BATCH):
        yield from locks.holders(ids[start : start + MAX_BATCH]).values()


def _describe(hold: Hold) -> dict[str, Any]:
    states = {"attention": hold.needs_attention, "overdue": hold.overdue, "waiting": hold.waiting}
    state = next((name for name, applies in states.items() if applies), "held")
    public = {field.name: getattr(hold, field.name) for field in fields(hold) if field.repr}
    return {"state": state, **public, "idempotency_key": hold.idempotency_key}


def _verdict(
    hold_version: int, completed: str | None, by: str | None, reason: str, **options: Any
) -> dict[str, Any]:
    by, answer = by or getpass.getuser(), ANSWERS.get(completed or "")
    return {"version": hold_version, "completed": answer, "by": by, "reason": reason}


def _text(value: Any) -> str:
    """On one line, and with nothing that a terminal would obey."""
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return "-" if value in ("", None) else CONTROL.sub(" ", str(value))
