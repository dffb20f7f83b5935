from django.db import models


class Essay(models.Model):
    title = models.CharField(max_length=50)
    marked = models.BooleanField(default=False)

    def __str__(self):
        return self.title


class Footnote(models.Model):
    essay = models.ForeignKey(Essay, models.CASCADE)
    text = models.CharField(max_length=50)

    def __str__(self):
        return self.text
