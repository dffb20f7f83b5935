"""For another AdminSite, register ReviewLockAdmin and ReviewEventAdmin on it."""

from django.contrib import admin

from ..models import ReviewEvent, ReviewLock
from .mixin import ReviewLockAdminMixin
from .pages import CappedCountMixin, ReviewEventAdmin, ReviewLockAdmin

__all__ = ["CappedCountMixin", "ReviewEventAdmin", "ReviewLockAdmin", "ReviewLockAdminMixin"]

admin.site.register(ReviewLock, ReviewLockAdmin)
admin.site.register(ReviewEvent, ReviewEventAdmin)
