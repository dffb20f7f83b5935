from django.contrib import admin

from reviewlocks.admin import ReviewLockAdminMixin

from .models import Case, Note, Scan

site = admin.AdminSite(name="custom")


@admin.register(Scan, site=site)
class ScanAdmin(ReviewLockAdminMixin, admin.ModelAdmin):
    change_form_template = "testapp/scan_form.html"
    fields = ["title"]
    list_display = ["id", "title"]
    list_editable = ["title"]
    actions = ["finish", "count"]

    @admin.action
    def finish(self, request, queryset):
        queryset.update(done=True)

    @admin.action(permissions=["view"])
    def count(self, request, queryset):
        self.message_user(request, f"Counted {queryset.count()}")


class NoteInline(admin.TabularInline):
    model = Note
    extra = 1


@admin.register(Case, site=site)
class CaseAdmin(ReviewLockAdminMixin, admin.ModelAdmin):
    inlines = [NoteInline]
    list_display = ["id", "title", "flagged"]
    list_editable = ["title", "flagged"]
