import uuid

from django.db import models


class Counter(models.Model):
    value = models.IntegerField(default=0)

    def __str__(self):
        return str(self.value)


class Reviewable(models.Model):
    title = models.CharField(max_length=50, default="")
    done = models.BooleanField(default=False)

    class Meta:
        abstract = True


class Scan(Reviewable):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    assignee = models.ForeignKey(
        "auth.User", models.CASCADE, null=True, blank=True, db_constraint=False
    )

    def __str__(self):
        return self.title


class ScanProxy(Scan):
    class Meta:
        proxy = True


class Letter(Reviewable):
    code = models.CharField(primary_key=True, max_length=50)

    def __str__(self):
        return self.code


class Page(Reviewable):
    pk = models.CompositePrimaryKey("book", "number")
    book = models.CharField(max_length=20)
    number = models.BigIntegerField()

    def __str__(self):
        return f"{self.book} {self.number}"
