from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_out
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class ReviewLocksConfig(AppConfig):
    name = "reviewlocks"
    verbose_name = _("Review locks")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import checks, oversight  # noqa: F401

        user_logged_out.connect(oversight.release_on_logout)
        autodiscover_modules("review")
