from django.contrib import admin

from reviewlocks.admin import ReviewLockAdminMixin

from .models import Scan

site = admin.AdminSite(name="custom")


@admin.register(Scan, site=site)
class ScanAdmin(ReviewLockAdminMixin, admin.ModelAdmin):
    change_form_template = "testapp/scan_form.html"
    fields = ["title"]
    list_display = ["id", "title"]
    list_editable = ["title"]
    actions = ["finish"]

    @admin.action
    def finish(self, request, queryset):
        queryset.update(done=True)
