from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class LoanLocksConfig(AppConfig):
    name = "loanlocks"
    verbose_name = _("Loan locks")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import checks  # noqa: F401
