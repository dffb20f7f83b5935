from django.apps import AppConfig
from django.conf import settings
from django.contrib.auth.signals import user_logged_out
from django.db.models.signals import post_delete, post_save
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class ReviewLocksConfig(AppConfig):
    name = "reviewlocks"
    verbose_name = _("Review locks")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import checks, oversight  # noqa: F401

        user_logged_out.connect(oversight.release_on_logout)
        for signal in (post_save, post_delete):
            signal.connect(oversight.release_on_deactivation, settings.AUTH_USER_MODEL)
        autodiscover_modules("review")
