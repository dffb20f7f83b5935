from django.urls import path

from .views import board, handover, lists, review

app_name = "reviewlocks"

REPORT = "<slug:queue>/report/<str:report>"

urlpatterns = [
    path("", lists.index, name="index"),
    path("board/", board.board, name="board"),
    path("board/release/", board.force_release, name="force_release"),
    path("board/story/", board.report_story, name="story"),
    path("board/events.csv", board.export_events, {"kind": "csv"}, name="export"),
    path("board/events.xlsx", board.export_events, {"kind": "xlsx"}, name="export_xlsx"),
    path("<slug:queue>/", lists.report_list, name="list"),
    path("<slug:queue>/next/", review.next_report, name="next"),
    path("<slug:queue>/undo/", review.undo, name="undo"),
    path(f"{REPORT}/", review.review, name="review"),
    path(f"{REPORT}/hand-over/", handover.hand_over, name="hand_over"),
    path(f"{REPORT}/heartbeat/", review.beat, name="heartbeat"),
]
