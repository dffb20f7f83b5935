from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class LendingConfig(AppConfig):
    name = "locksite.lending"
    verbose_name = _("Lending")
