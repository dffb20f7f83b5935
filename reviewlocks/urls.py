from django.urls import path

from .views import board, lists, review

app_name = "reviewlocks"

urlpatterns = [
    path("", lists.index, name="index"),
    path("board/", board.board, name="board"),
    path("board/release/", board.force_release, name="force_release"),
    path("board/events.csv", board.export, name="export"),
    path("<slug:queue>/", lists.report_list, name="list"),
    path("<slug:queue>/next/", review.next_report, name="next"),
    path("<slug:queue>/report/<str:report>/", review.review, name="review"),
    path("<slug:queue>/report/<str:report>/heartbeat/", review.heartbeat, name="heartbeat"),
]
