from django.urls import path
from django.views.generic import DetailView

from locksite.exams.models import ExamReport
from locksite.urls import urlpatterns as site_patterns

from .admin import site

urlpatterns = [
    path("custom/", site.urls),
    path("own/<pk>/", DetailView.as_view(model=ExamReport, template_name="testapp/own_page.html")),
    *site_patterns,
]
