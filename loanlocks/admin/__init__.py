"""Read-only admin pages. For another AdminSite, register the same two classes on it."""

from django.contrib import admin

from ..models import LoanInvoiceLock, LoanLockHistory
from .history import LoanLockHistoryAdmin
from .locks import LoanInvoiceLockAdmin

__all__ = ["LoanInvoiceLockAdmin", "LoanLockHistoryAdmin"]

admin.site.register(LoanInvoiceLock, LoanInvoiceLockAdmin)
admin.site.register(LoanLockHistory, LoanLockHistoryAdmin)
