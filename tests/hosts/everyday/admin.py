from django.contrib import admin
from unfold.admin import ModelAdmin, TabularInline

from reviewlocks.admin import ReviewLockAdminMixin

from .models import Essay, Footnote


class FootnoteInline(TabularInline):
    model = Footnote


@admin.register(Essay)
class EssayAdmin(ReviewLockAdminMixin, ModelAdmin):
    inlines = [FootnoteInline]
    list_display = ["id", "title"]
    list_editable = ["title"]
