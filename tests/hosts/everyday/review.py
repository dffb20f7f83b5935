from reviewlocks import queues

from .models import Essay


@queues.register("essays")
class EssayQueue(queues.ModelQueue):
    model = Essay
    fields = ["title"]

    def get_queryset(self, user):
        return Essay.objects.filter(marked=False)

    def decide(self, report, user, decision, data):
        report.marked = True
        report.save()

    def revert(self, report, user, event):
        self.restore(report, event)
