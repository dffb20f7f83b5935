"""Users of any model, as Redis and the pages know them."""

from collections.abc import Iterable
from typing import Any

from django.contrib.auth import get_user_model
from django.utils.translation import gettext as _


def key(user: Any) -> str:
    return str(user.pk)


def pk(user_key: str) -> Any:
    return get_user_model()._meta.pk.to_python(user_key)


def fetch(user_keys: Iterable[str]) -> dict[str, Any]:
    users = get_user_model()._base_manager.filter(pk__in=set(user_keys))
    return {key(user): user for user in users}


def name(user: Any) -> str:
    if user is None:
        return _("a deleted user")
    if isinstance(user, str):
        return user[:255]
    full_name = user.get_full_name() if hasattr(user, "get_full_name") else ""
    return str(full_name or user.get_username())[:255]


def name_of(user_key: Any) -> str:
    return name(fetch([str(user_key)]).get(str(user_key)))
