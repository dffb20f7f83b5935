from django.apps import AppConfig
from django.db.models.signals import pre_migrate
from django.utils.translation import gettext_lazy as _


class LoanLocksConfig(AppConfig):
    name = "loanlocks"
    verbose_name = _("Loan locks")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import adoption, checks  # noqa: F401

        pre_migrate.connect(adoption.refuse_a_bad_table, sender=self)
