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


class ChildScan(Scan):
    depth = models.IntegerField(default=0)


class Price(Reviewable):
    amount = models.DecimalField(primary_key=True, max_digits=6, decimal_places=2)

    def __str__(self):
        return str(self.amount)


class Slot(Reviewable):
    start = models.DateTimeField(primary_key=True)

    def __str__(self):
        return str(self.start)


class Code(models.Model):
    code = models.CharField(max_length=10)
    title = models.CharField(max_length=50)

    def __str__(self):
        return self.code


class Case(Reviewable):
    """Has one of each kind of thing that a page shows or an admin form edits."""

    text = models.TextField(blank=True)
    grade = models.IntegerField(choices=[(1, "Mild"), (2, "Severe")], default=1)
    flagged = models.BooleanField(default=False)
    seen_at = models.DateTimeField(null=True, blank=True)
    fee = models.DecimalField(max_digits=6, decimal_places=2, default=0)
    details = models.JSONField(default=dict, blank=True)
    link = models.URLField(blank=True)
    file = models.FileField(blank=True)
    codes = models.ManyToManyField(Code, blank=True)

    def __str__(self):
        return f"Case {self.pk}"


class Note(models.Model):
    case = models.ForeignKey(Case, models.CASCADE)
    text = models.CharField(max_length=50)

    def __str__(self):
        return self.text
