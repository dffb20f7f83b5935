"""Reads the workers' records, the bank's ledger and the tables, and lists every broken promise."""

from bisect import bisect_left
from collections import Counter, defaultdict

from django.db import connection

ONCE = ("REFUND", "INTEREST")


def rows(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


def violations(records, ledger, claims_left):
    told = defaultdict(list)
    for record in sorted(records, key=lambda record: record["at"]):
        told[record["kind"]].append(record)
    entries = rows(
        "SELECT loan, version, trade, serial, version_in_row, number FROM faults_entry ORDER BY id"
    )
    history = rows(
        "SELECT loan_id, version, trade_code, serial_no, outcome FROM loanlocks_loanlockhistory "
        "WHERE trade_code <> 'DISBURSE'"
    )
    locks = rows(
        "SELECT loan_id, lock_version, lock_trade_code, lock_serial_no, lock_status "
        "FROM asset_loan_invoice_lock_info WHERE loan_id NOT LIKE 'P%'"
    )
    yield from _payouts(told["paid out"], ledger)
    yield from _writes(entries)
    yield from _versions(told["granted"], history, locks)
    yield from _kept_holds(entries, history, locks)
    yield from _acknowledged(told, entries, history, locks)
    yield from _decisions()
    yield from _acknowledged_reviews(told)
    # An undo that was killed holds its report for a minute, under another queue's name.
    yield from (("left locked", claim) for claim in claims_left if claim.queue == "faults")
    yield from ((f"unexpected {record['name']}", record["error"]) for record in told["surprise"])


def _payouts(acknowledged, ledger):
    payments = Counter(line["loan"] for line in ledger if line["kind"] == "paid")
    postings = Counter(loan for (loan,) in rows("SELECT loan FROM faults_posting"))
    endings = rows(
        "SELECT loan_id, outcome FROM loanlocks_loanlockhistory WHERE trade_code = 'DISBURSE'"
    )
    completions = Counter(loan for loan, outcome in endings if outcome == "completed")
    yield from (("paid twice", loan) for loan, count in payments.items() if count > 1)
    yield from (("posted twice", loan) for loan, count in postings.items() if count > 1)
    yield from (("paid but not posted", loan) for loan in payments.keys() - postings)
    yield from (("posted but not paid", loan) for loan in postings.keys() - payments)
    for loan in (completions - postings) + (postings - completions):
        yield "history and postings differ", loan
    declined = {line["loan"] for line in ledger if line["kind"] == "declined"}
    for loan, outcome in endings:
        if outcome != "completed" and not (outcome == "failed" and loan in declined):
            yield "payout ended without the bank's word", (loan, outcome)
    for (loan,) in rows(
        "SELECT loan_id FROM asset_loan_invoice_lock_info "
        "WHERE lock_status = '1' AND lock_trade_code = 'DISBURSE'"
    ):
        yield "payout never settled", loan
    for record in acknowledged:
        if record["loan"] not in postings:
            yield "acknowledged but missing", ("paid out", record["loan"])


def _writes(entries):
    last = Counter()
    for loan, version, _trade, _serial, version_in_row, number in entries:
        if version != version_in_row or number != last[loan] + 1:
            yield "write after losing the lock", (loan, version, version_in_row, number)
        last[loan] = number
    posts = Counter((loan, serial) for loan, _, trade, serial, *_ in entries if trade in ONCE)
    yield from (("once serial posted twice", key) for key, count in posts.items() if count > 1)


def _versions(grants, history, locks):
    times, highest, seen = defaultdict(list), defaultdict(lambda: [0]), set()
    for grant in grants:
        for loan, version in grant["holds"]:
            # The highest version that anybody had been given before this call began.
            earlier = highest[loan][bisect_left(times[loan], grant["began"])]
            if version <= earlier or (loan, version) in seen:
                yield "version did not rise", (loan, version, earlier)
            seen.add((loan, version))
            times[loan].append(grant["at"])
            highest[loan].append(max(version, highest[loan][-1]))
    # Only payouts are resumed, so each odd version below the row's is one ended hold.
    expected = Counter((loan, ended) for loan, now, *_ in locks for ended in range(1, now, 2))
    recorded = Counter((loan, version) for loan, version, *_ in history)
    for hold in (expected - recorded) + (recorded - expected):
        yield "not exactly one history row", hold


def _kept_holds(entries, history, locks):
    posted = {(loan, version) for loan, version, *_ in entries}

    def kept(loan, version, trade):
        return trade == "REFUND" or (trade in ONCE and (loan, version) in posted)

    for loan, version, trade, _serial, outcome in history:
        if outcome in ("expired", "failed") and kept(loan, version, trade):
            yield "kept hold freed automatically", (loan, version, outcome)
    for loan, version, trade, _serial, status in locks:
        if status == "1" and not kept(loan, version, trade):
            yield "left locked", (loan, version)


def _acknowledged(told, entries, history, locks):
    serials = {(loan, version): serial for loan, version, _, serial, _ in locks + history}
    stored = {
        "granted": lambda hold, record: serials.get(hold) == record["serial"],
        "posted": lambda hold, record: hold in posted,
        "completed": lambda hold, record: hold in completed,
    }
    posted = {row[:2] for row in entries}
    completed = {row[:2] for row in history if row[4] == "completed"}
    for kind, is_stored in stored.items():
        for record in told[kind]:
            for hold in map(tuple, record["holds"]):
                if not is_stored(hold, record):
                    yield "acknowledged but missing", (kind, hold)


def _decisions():
    standing, changes = Counter(), Counter()
    for report, change in rows("SELECT report, delta FROM faults_verdict ORDER BY id"):
        standing[report] += change
        changes[report, "decision" if change > 0 else "undone"] += 1
        if standing[report] not in (0, 1):
            yield "report decided twice" if change > 0 else "decision undone twice", report
    events = rows(
        "SELECT report_id, kind, undone FROM reviewlocks_reviewevent "
        "WHERE kind IN ('decision', 'undone')"
    )
    recorded = Counter((int(report), kind) for report, kind, _ in events)
    counted = Counter(int(key) for key, kind, undone in events if kind == "decision" and not undone)
    done = Counter(report for (report,) in rows("SELECT id FROM faults_report WHERE done"))
    if changes != recorded or not standing == counted == done:
        yield "reports, decisions and events differ", None


def _acknowledged_reviews(told):
    events = rows("SELECT id, kind, undone, token FROM reviewlocks_reviewevent")
    stored = {
        "decided": {key for key, kind, *_ in events if kind == "decision"},
        "undone": {key for key, _, undone, _ in events if undone},
        "handed over": {token for _, kind, _, token in events if kind == "handed_over"},
    }
    for kind, known in stored.items():
        for record in told[kind]:
            if record["about"] not in known:
                yield "acknowledged but missing", (kind, record["about"])
