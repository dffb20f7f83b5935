from django.urls import path

from . import views

app_name = "loanlocks-api"

urlpatterns = [
    path("loan-locks/", views.Locks.as_view(), name="locks"),
    path("loan-locks/<path:loan_id>/renew/", views.Renew.as_view(), name="renew"),
    path("loan-locks/<path:loan_id>/release/", views.Release.as_view(), name="release"),
    path("loan-locks/<path:loan_id>/hand-off/", views.HandOff.as_view(), name="hand-off"),
    path("loan-locks/<path:loan_id>/resume/", views.Resume.as_view(), name="resume"),
    path("loan-locks/<path:loan_id>/status/", views.Status.as_view(), name="status"),
    path("loan-locks/<path:loan_id>/", views.Holder.as_view(), name="holder"),
    path("loan-lock-batches/", views.Batches.as_view(), name="batches"),
    path("loan-lock-batches/renew/", views.RenewBatch.as_view(), name="renew-batch"),
    path("loan-lock-batches/release/", views.ReleaseBatch.as_view(), name="release-batch"),
]
