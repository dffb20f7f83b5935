from django.contrib.auth.models import Group

from reviewlocks import queues


@queues.register("groups")
class GroupQueue(queues.ModelQueue):
    model = Group
    fields = ["name", "permissions"]

    def get_queryset(self, user):
        return Group.objects.exclude(name__startswith="ok ")

    def decide(self, report, user, decision, data):
        report.name = f"ok {report.name}"
        report.save()
