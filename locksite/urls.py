from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path
from django.views.generic import RedirectView, TemplateView
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from . import operations
from .exams.api import SubmitReport

admin.site.site_header = admin.site.site_title = "Locksite"
admin.site.enable_nav_sidebar = False  # the lists need the width

handler404 = operations.not_found

urlpatterns = [
    path("", TemplateView.as_view(template_name="home.html"), name="home"),
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("i18n/", include("django.conf.urls.i18n")),
    path("favicon.ico", RedirectView.as_view(url="/static/reviewlocks/icon.svg")),
    path("review/", include("reviewlocks.urls")),
    path("api/", include("loanlocks.api.urls")),
    path("api/", include("reviewlocks.api.urls")),
    path("api/exam-reports/", SubmitReport.as_view()),
    path("api/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/docs/", login_required(SpectacularSwaggerSplitView.as_view()), name="api-docs"),
    path("health/", operations.health),
    path("metrics/", operations.Metrics.as_view()),
    path("admin/", admin.site.urls),
]
