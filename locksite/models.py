from django.conf import settings
from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A staff form that has been sent, and what came of it. Its key lets it act only once."""

    key = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    sent_at = models.DateTimeField(default=timezone.now)
    results = models.JSONField(default=list)  # [message level, subject, text] for each row
    finished = models.BooleanField(default=False)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.key
