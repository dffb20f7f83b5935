"""Users of any model, as Redis and the pages know them."""

from collections.abc import Iterable
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import PermissionsMixin
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import QuerySet
from django.utils.translation import gettext as _


def key(user: Any) -> str:
    return str(user.pk)


def pk(user_key: str) -> Any:
    """None if no user of this site could have that key."""
    try:
        value = get_user_model()._meta.pk.to_python(user_key)
    except ValidationError:
        return None
    return None if isinstance(value, int) and abs(value) >= 2**63 else value


def fetch(user_keys: Iterable[str]) -> dict[str, Any]:
    model = get_user_model()
    # Not from a replica: a claim whose holder is not found is dropped.
    users = model._base_manager.using(router.db_for_write(model))
    return {key(user): user for user in users.filter(pk__in=set(map(pk, set(user_keys))))}


def granted(permission: str | None) -> QuerySet:
    """The users who have the permission by Django's own tables. A backend may grant it to more."""
    model: Any = get_user_model()
    if not permission or not issubclass(model, PermissionsMixin):
        return get_user_model()._default_manager.none()
    return ModelBackend().with_perm(permission, is_active=None)  # type: ignore[arg-type]


def name(user: Any) -> str:
    if user is None:
        return _("a deleted user")
    if isinstance(user, str):
        return user[:255]
    full_name = user.get_full_name() if hasattr(user, "get_full_name") else ""
    return str(full_name or user.get_username())[:255]


def name_of(user_key: Any) -> str:
    return name(fetch([str(user_key)]).get(str(user_key)))
