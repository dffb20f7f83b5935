from django.shortcuts import render
from django.urls import path

from locksite.urls import urlpatterns as site_patterns
from reviewlocks.views import guarded

from .admin import site


@guarded("exams")
def own_page(request, report):
    if request.method == "POST":
        report.impression = request.POST["impression"]
        report.save()
    return render(request, "testapp/own_page.html", {"object": report})


urlpatterns = [path("custom/", site.urls), path("own/<pk>/", own_page), *site_patterns]
