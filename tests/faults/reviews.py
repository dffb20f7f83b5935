"""Reviewers who decide, undo, skip and hand over, and free one another's claims."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from reviewlocks import queues

from .models import Report, Verdict
from .moments import delicate_moment, dice, note


@queues.register("faults")
class Queue(queues.ModelQueue):
    model = Report
    timeout = handover_timeout = 0.5

    def get_queryset(self, user):
        return Report.objects.filter(done=False)

    def decide(self, report, user, decision, data):
        delicate_moment("in the decision")
        Verdict.objects.create(report=report.pk, delta=1)
        Report.objects.filter(pk=report.pk).update(done=True)

    def revert(self, report, user, event):
        delicate_moment("in the undo")
        Verdict.objects.create(report=report.pk, delta=-1)
        Report.objects.filter(pk=report.pk).update(done=False)


def review(user):
    queue = queues.get("faults")
    claim = queue.claim_next(user)
    if claim is None:
        Report.objects.bulk_create(Report() for _ in range(5))
        return
    delicate_moment("before the decision")
    action = dice.choices([decide, skip, hand_over, force], [7, 1, 1, 1])[0]
    action(queue, claim, user)


def decide(queue, claim, user):
    event = queue.submit(claim.report_id, user, claim.token, "approve")
    note("decided", about=event.pk)
    if dice.random() < 0.15:
        queue.undo(event, user)
        note("undone", about=event.pk)


def skip(queue, claim, user):
    queue.skip(claim.report_id, user)


def hand_over(queue, claim, user):
    colleague = dice.choice(User.objects.exclude(pk=user.pk))
    try:
        queue.hand_over(claim.report_id, user, claim.token, to=colleague)
    except ValidationError:  # the last holder's decision has committed since, and left no work
        return
    note("handed over", about=claim.token)
    decide(queue, claim, user)  # from a tab that was left open


def force(queue, claim, user):
    for other in queue.ids_locked_by_others(user):
        if holder := queue.holder(other):
            queue.force_release(other, token=holder.token, by=user, reason="test")
