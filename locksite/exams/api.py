from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import PermissionDenied
from rest_framework.response import Response

from reviewlocks.api.base import ERRORS, ReviewView

from .models import ExamReport


class ExamReportSerializer(serializers.ModelSerializer):
    class Meta:
        model = ExamReport
        fields = ["id", "patient_name", "modality", "findings", "impression", "urgent"]
        extra_kwargs = {name: {"max_length": 20_000} for name in ("findings", "impression")}


class SubmitReport(ReviewView):
    @extend_schema(request=ExamReportSerializer, responses={201: ExamReportSerializer, **ERRORS})
    def post(self, request: Any) -> Response:
        """Put a report in the review queue. Needs exams.add_examreport."""
        if not request.user.has_perm("exams.add_examreport"):
            raise PermissionDenied
        report = ExamReport.objects.create(**self.read(ExamReportSerializer), author=request.user)
        return Response(ExamReportSerializer(report).data, 201)
