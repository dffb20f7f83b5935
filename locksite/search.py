import re
import unicodedata
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet


class NumberSearchMixin(admin.ModelAdmin):
    """Lets a list's search find rows by the number that the pages show: `25`, `#25` or `#25 Pat`.

    A bare number is also looked for in `search_fields`.
    """

    number_field = "pk"

    def get_search_results(self, request: Any, queryset: QuerySet, search_term: str) -> Any:
        term = unicodedata.normalize("NFKC", search_term).strip()  # as a Chinese keyboard types it
        if labelled := re.match(r"# ?([0-9]{1,19})(?!\S)", term):
            return self._numbered(queryset, labelled[1]), False
        found, may_have_duplicates = super().get_search_results(request, queryset, search_term)
        if re.fullmatch(r"[0-9]{1,19}", term):
            found |= self._numbered(queryset, term)
        return found, may_have_duplicates

    def _numbered(self, queryset: QuerySet, number: str) -> QuerySet:
        fits = int(number) < 2**63
        return queryset.filter(**{self.number_field: int(number)}) if fits else queryset.none()
