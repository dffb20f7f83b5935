from django.urls import path

from . import events, views

app_name = "reviewlocks-api"

QUEUE = "review-queues/<str:name>"
REPORT = f"{QUEUE}/reports/<path:report_id>"

urlpatterns = [
    path("review-events/", events.Feed.as_view(), name="events"),
    path("review-queues/", views.Queues.as_view(), name="queues"),
    path(f"{QUEUE}/next/", views.Next.as_view(), name="next"),
    path(f"{QUEUE}/clear-skips/", views.ClearSkips.as_view(), name="clear-skips"),
    path(f"{QUEUE}/undo/", views.Undo.as_view(), name="undo"),
    path(f"{QUEUE}/colleagues/", views.Colleagues.as_view(), name="colleagues"),
    path(f"{QUEUE}/reports/", views.Reports.as_view(), name="reports"),
    path(f"{REPORT}/claim/", views.ClaimReport.as_view(), name="claim"),
    path(f"{REPORT}/renew/", views.Renew.as_view(), name="renew"),
    path(f"{REPORT}/release/", views.Release.as_view(), name="release"),
    path(f"{REPORT}/skip/", views.Skip.as_view(), name="skip"),
    path(f"{REPORT}/hand-over/", views.HandOver.as_view(), name="hand-over"),
    path(f"{REPORT}/history/", events.History.as_view(), name="history"),
    path(f"{REPORT}/submit/", views.Submit.as_view(), name="submit"),
    path(f"{REPORT}/force-release/", views.ForceRelease.as_view(), name="force-release"),
    path(f"{REPORT}/", views.Report.as_view(), name="report"),
]
