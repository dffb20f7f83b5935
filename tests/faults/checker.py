"""Reads the workers' records and the tables, in plain SQL, and lists every broken promise."""

from bisect import bisect_left
from collections import Counter, defaultdict

from django.db import connection

ONCE = ("DISBURSE", "INTEREST")


def rows(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


def violations(records, claims_left):
    told = defaultdict(list)
    for record in sorted(records, key=lambda record: record["at"]):
        told[record["kind"]].append(record)
    entries = rows(
        "SELECT loan, version, trade, serial, version_in_row, number FROM faults_entry ORDER BY id"
    )
    history = rows(
        "SELECT loan_id, version, trade_code, serial_no, outcome FROM loanlocks_loanlockhistory"
    )
    locks = rows(
        "SELECT loan_id, lock_version, lock_trade_code, lock_serial_no, lock_status "
        "FROM asset_loan_invoice_lock_info"
    )
    yield from _writes(entries)
    yield from _versions(told["granted"], history, locks)
    yield from _kept_holds(entries, history, locks)
    yield from _acknowledged(told, entries, history, locks)
    yield from _decisions(told["decided"])
    yield from _progress(told)
    yield from (("left locked", claim) for claim in claims_left)
    yield from (("unexpected error", record["error"]) for record in told["surprise"])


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
    # Nothing here resumes a hold, so each odd version below the row's is one ended hold.
    expected = Counter((loan, ended) for loan, now, *_ in locks for ended in range(1, now, 2))
    recorded = Counter((loan, version) for loan, version, *_ in history)
    for hold in (expected - recorded) + (recorded - expected):
        yield "not exactly one history row", hold


def _kept_holds(entries, history, locks):
    posted = {(loan, version) for loan, version, *_ in entries}

    def kept(loan, version, trade):
        return trade == "DISBURSE" or (trade in ONCE and (loan, version) in posted)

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


def _decisions(acknowledged):
    verdicts = Counter(report for (report,) in rows("SELECT report FROM faults_verdict"))
    events = rows("SELECT report_id FROM reviewlocks_reviewevent WHERE kind = 'decision'")
    yield from (("report decided twice", key) for key, count in verdicts.items() if count > 1)
    if verdicts != Counter(int(report) for (report,) in events):
        yield "decisions and their events differ", None
    for record in acknowledged:
        if not verdicts[record["report"]]:
            yield "acknowledged but missing", ("decided", record["report"])


def _progress(told):
    for kind in ("completed", "decided"):
        times = [record["at"] for record in told[kind] if record.get("holds", True)]
        for fault in told["fault"]:
            following = bisect_left(times, fault["at"])
            if following == len(times) or times[following] > fault["next"]:
                yield "work did not resume", (kind, fault["name"])
