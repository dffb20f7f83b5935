import re
from typing import Any

from django import forms


class TextField(forms.CharField):
    """Browsers post every line break as CRLF. Neither that nor outer spaces count as a change."""

    def to_python(self, value: Any) -> str:
        return re.sub(r"\r\n?", "\n", super().to_python(value) or "")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.to_python(initial), data)


class LineField(TextField):
    """For a one-line box, from which browsers drop any line break that the stored text has."""

    def to_python(self, value: Any) -> str:
        return super().to_python(value).replace("\n", "")
