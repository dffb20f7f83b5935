from reviewlocks import queues

from .models import Invoice


@queues.register("invoices")
class InvoiceQueue(queues.ModelQueue):
    model = Invoice
    ordering = fields = ["received"]

    def get_queryset(self, user):
        return Invoice.objects.filter(paid=False)

    def decide(self, report, user, decision, data):
        report.paid = True
        report.save()
