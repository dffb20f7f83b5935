"""The classic ORM recipe, which the loan lock's table comes from."""

from django.db.models import F
from django.utils import timezone

from .models import ClassicLock

NEXT_VERSION = F("lock_version") + 1


def lock(loan_id: str, serial: str) -> bool:
    """A read, then an update guarded by its version. A first lock inserts the row held."""
    now = timezone.now()
    held = {"lock_status": "1", "lock_serial_no": serial, "lock_trade_code": "T", "lock_time": now}
    rows = ClassicLock.objects.filter(loan_id=loan_id)
    try:
        row = rows.get()
    except ClassicLock.DoesNotExist:
        ClassicLock.objects.create(loan_id=loan_id, **held)
        return True
    if row.lock_status == "1":
        return False
    unchanged = rows.filter(lock_version=row.lock_version)
    return bool(unchanged.update(**held, lock_version=NEXT_VERSION, update_time=now))


def unlock(loan_id: str, serial: str) -> bool:
    ours = ClassicLock.objects.filter(loan_id=loan_id, lock_serial_no=serial)
    return bool(ours.update(lock_status="0", lock_version=NEXT_VERSION, update_time=timezone.now()))
