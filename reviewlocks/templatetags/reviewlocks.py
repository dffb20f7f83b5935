from typing import Any

from django import template
from django.conf import settings
from django.shortcuts import resolve_url
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from .. import oversight, people, queues
from ..views import banner
from ..views.access import report_url

register = template.Library()


@register.simple_tag(takes_context=True)
def review_lock(context: Any, queue_name: str, report: Any) -> str:
    """The lock banner and heartbeat for a host's own page. Inside a form, it adds `token`.

    It adds `fingerprint` too, by which `guard()` and `submit()` refuse changed content.
    """
    queue, user = queues.get(queue_name), context.request.user
    if not queue.allows(user):
        return ""
    key = queue.key_of(report)
    if queue.find(key, user) is None:
        lock = banner.gone(user, queue.history(key))
    else:
        lock = banner.current(queue, key, user)
    url = report_url(queue, key, view="heartbeat")
    return review_lock_banner(context, lock, url, fingerprint=queue.fingerprint(report))


@register.simple_tag(takes_context=True)
def review_lock_banner(context: Any, lock: banner.Status, url: str, **options: Any) -> str:
    request = context.request
    values = {"lock": lock, "url": url, "user_key": people.key(request.user), **options}
    values.setdefault("login_url", resolve_url(settings.LOGIN_URL))
    return render_to_string("reviewlocks/banner.html", values, request)


@register.filter
def review_duration(seconds: float | None) -> str:
    if not isinstance(seconds, int | float):
        return "—"
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return _("%(days)d d %(hours)d h") % {"days": days, "hours": hours}
    if hours:
        return _("%(hours)d h %(minutes)d min") % {"hours": hours, "minutes": minutes}
    if minutes:
        return _("%(minutes)d min %(seconds)d s") % {"minutes": minutes, "seconds": seconds}
    return _("%(seconds)d s") % {"seconds": seconds}


@register.filter
def review_queue_title(name: str) -> Any:
    return oversight.queue_title(name)


@register.simple_tag
def review_hand_over_url(claim: oversight.LiveClaim) -> str:
    return report_url(claim.queue, claim.record.id, {"board": 1}, "hand_over")
