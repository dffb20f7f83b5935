from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.shortcuts import redirect

FIRST = ["loanlocks", "reviewlocks", "lending", "exams"]


class LocksFirstAdminSite(admin.AdminSite):
    site_header = site_title = "Locksite"
    enable_nav_sidebar = False  # the lists need the width

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        places = {label: place for place, label in enumerate(FIRST)}
        listed = super().get_app_list(request, app_label)
        return sorted(listed, key=lambda app: places.get(app["app_label"], len(FIRST)))

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("password_change")  # one page for everybody, staff or not
