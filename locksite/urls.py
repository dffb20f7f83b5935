from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import (
    LoginView,
    LogoutView,
    PasswordChangeDoneView,
    PasswordChangeView,
)
from django.urls import include, path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from . import operations
from .exams.api import SubmitReport
from .home import home

handler404 = operations.not_found
handler500 = operations.server_error

urlpatterns = [
    path("", home, name="home"),
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path(
        "accounts/password/",
        PasswordChangeView.as_view(template_name="registration/password.html"),
        name="password_change",
    ),
    path(
        "accounts/password/done/",
        PasswordChangeDoneView.as_view(template_name="registration/password_changed.html"),
        name="password_change_done",
    ),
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
