"""Random sequences of calls, compared with a dictionary that does the same."""

from collections import defaultdict

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run

from reviewlocks.exceptions import (
    AlreadyClaimed,
    ClaimLost,
    NotReviewable,
    ReviewLockError,
    TooManyClaims,
)
from reviewlocks.store import client
from tests.testapp.models import Letter

from .helpers import let_time_pass

CODES = list("abcde")
codes, people = st.sampled_from(CODES), st.integers(0, 2)


def outcome(call, *args):
    try:
        return call(*args)
    except ReviewLockError as error:
        return type(error)


class Reviews(RuleBasedStateMachine):
    def __init__(self, queue, users):
        super().__init__()
        client.redis().flushdb()
        Letter.objects.all().delete()
        Letter.objects.bulk_create(Letter(code=code) for code in CODES)
        self.queue, self.users = queue, users
        self.waiting, self.held, self.skips = set(CODES), {}, defaultdict(set)
        self.tokens = defaultdict(lambda: "0" * 32)

    def mine(self, who):
        return [code for code, holder in self.held.items() if holder == who]

    def took(self, who, claim):
        assert (claim.token == self.tokens[who, claim.report_id]) == (claim.report_id in self.held)
        self.held[claim.report_id], self.tokens[who, claim.report_id] = who, claim.token

    @rule(code=codes, who=people)
    def claim(self, code, who):
        result = outcome(self.queue.claim, code, self.users[who])
        if code not in self.waiting:
            assert result is NotReviewable
        elif self.held.get(code, who) != who:
            assert result is AlreadyClaimed
        elif code not in self.held and len(self.mine(who)) == 2:
            assert result is TooManyClaims
        else:
            self.took(who, result)
            self.skips[who].discard(code)

    @rule(who=people, previous=st.none() | codes)
    def claim_next(self, who, previous):
        claim = self.queue.claim_next(self.users[who], previous)
        if previous:
            self.skips[who].add(previous)
            if self.held.get(previous) == who:
                del self.held[previous]
        free = sorted(self.waiting - set(self.held) - self.skips[who])
        assert (claim and claim.report_id) in (self.mine(who) or free[:1] or [None])
        if claim:
            self.took(who, claim)

    @rule(code=codes, who=people, verb=st.sampled_from(["renew", "release", "submit"]))
    def use_a_token(self, code, who, verb):
        arguments = (
            code,
            self.users[who],
            self.tokens[who, code],
            *["approve"] * (verb == "submit"),
        )
        worked = outcome(getattr(self.queue, verb), *arguments) not in (ClaimLost, False)
        assert worked == (self.held.get(code) == who)
        if worked and verb != "renew":
            del self.held[code]
        if worked and verb == "submit":
            self.waiting.remove(code)

    @rule(code=codes)
    def the_host_withdraws_a_report(self, code):
        Letter.objects.filter(pk=code).update(done=True)
        self.waiting.discard(code)
        self.held.pop(code, None)

    @rule(restart=st.booleans())
    def claims_lapse_or_redis_restarts(self, restart):
        client.redis().flushdb() if restart else let_time_pass(4000, self.queue)
        self.held.clear()
        self.skips.clear()

    @invariant()
    def agrees(self):
        theirs = {code for code, holder in self.held.items() if holder != 0}
        assert self.queue.ids_locked_by_others(self.users[0]) == theirs


def test_a_queue_behaves_as_the_model_does(define, alice, bob, boss):
    queue = define("letters", model=Letter, max_held=2)
    quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
    run(lambda: Reviews(queue, [alice, bob, boss]), settings=quick)
