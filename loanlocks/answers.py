"""Gives a repeated HTTP request its first answer.

The answer is stored in the transaction that does the work, so either both exist or neither does.
A repeat that arrives meanwhile waits on the key's unique index.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from django.db import Error, IntegrityError
from django.db.models import QuerySet

from .engine import reads
from .engine.backends.base import CONFLICT_PATIENCE
from .engine.clock import Now
from .engine.retries import attempts
from .exceptions import InvalidLockRequest, TransactionConflict
from .models import ApiAnswer


class Answer(NamedTuple):
    status: int
    body: Any = None  # JSON's types only
    blocked: bool = False  # whether waiting for a holder might give a better one


def answer_once(
    api_user: str, key: str, request: Any, work: Callable[[], Answer], wait: float
) -> Answer:
    """Do the work unless this user has sent this key before; repeat it for `wait` if blocked."""
    db = reads.database()
    key, request = _hash([api_user, key]), _hash(request)
    stored = ApiAnswer.objects.using(db.alias).filter(key=key)
    for waited in attempts(wait + CONFLICT_PATIENCE):
        try:
            with db.transaction(savepoint=True):
                _claim(stored, key, request)
                answer = work()
                if answer.blocked and waited < wait:
                    db.roll_back_on_leaving()
                    continue
                stored.update(status=answer.status, body=json.dumps(answer.body))
            return answer
        except _Answered:
            first = stored.get()
            if first.request != request:
                raise InvalidLockRequest(
                    "This Idempotency-Key came with another request."
                ) from None
            return Answer(first.status, json.loads(first.body))
        except Error as error:
            if not db.is_conflict(error):
                raise
    raise TransactionConflict("The request kept colliding with others. Send it again.")


class _Answered(Exception):
    pass


def _claim(answers: QuerySet, key: str, request: str) -> None:
    try:
        answers.create(key=key, request=request, status=0, created_at=Now())
    except IntegrityError:
        raise _Answered from None


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
