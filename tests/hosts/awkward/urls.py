from django.contrib import admin
from django.urls import include, path

from loanlocks.admin import LoanInvoiceLockAdmin, LoanLockHistoryAdmin
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from reviewlocks.admin import ReviewEventAdmin, ReviewLockAdmin, ReviewLockAdminMixin
from reviewlocks.models import ReviewEvent, ReviewLock

from .models import Invoice


class InvoiceAdmin(ReviewLockAdminMixin, admin.ModelAdmin):
    pass


office = admin.AdminSite(name="office")
office.register(LoanInvoiceLock, LoanInvoiceLockAdmin)
office.register(LoanLockHistory, LoanLockHistoryAdmin)
office.register(ReviewLock, ReviewLockAdmin)
office.register(ReviewEvent, ReviewEventAdmin)
office.register(Invoice, InvoiceAdmin)

inner = [
    path("office/", office.urls),
    path("work/", include("reviewlocks.urls")),
    path("api/", include("loanlocks.api.urls")),
    path("api/", include("reviewlocks.api.urls")),
]
urlpatterns = [path("deep/down/", include(inner))]
