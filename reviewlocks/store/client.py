"""The connection to the cache's Redis, and how scripts are run on it."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from hashlib import sha1
from importlib.resources import files
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.core.cache import caches
from django.core.signals import setting_changed
from django.dispatch import receiver
from django_redis.pool import ConnectionFactory, get_connection_factory
from redis import RedisCluster
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, RedisClusterException, RedisError
from redis.retry import Retry

from ..exceptions import LockStoreUnavailable

P = ParamSpec("P")
T = TypeVar("T")

TIMEOUTS = {"SOCKET_TIMEOUT": 2, "SOCKET_CONNECT_TIMEOUT": 2}


class ClusterConnectionFactory(ConnectionFactory):
    """Lets a django-redis cache use Redis Cluster. Its LOCATION is any one node."""

    def get_connection(self, params: dict[str, Any]) -> Any:
        # Django makes a cache for each thread, and finding a cluster's nodes is slow.
        pools: dict[str, Any] = self._pools
        url = params["url"]
        if url not in pools:
            options = {"retry": Retry(NoBackoff(), 1), **params, **self.pool_cls_kwargs}
            del options["parser_class"]
            pools[url] = RedisCluster.from_url(**options)
        return pools[url]


def alias() -> str:
    return getattr(settings, "REVIEWLOCKS_CACHE", "default")


@cache
def _key_maker() -> Callable[..., Any]:
    return caches[alias()].make_key


def prefix() -> str:
    # A fixed version: raising the cache's VERSION in a deploy must not make a second set of locks.
    return str(_key_maker()("reviewlocks", version=0))


@cache
def redis() -> Any:
    """The cache's primary server, on a pool of our own so that it always has timeouts."""
    config: Any = settings.CACHES[alias()]
    location = config["LOCATION"]
    options = {**TIMEOUTS, **config.get("OPTIONS", {})}
    if options.get("SENTINEL_KWARGS") is not None:  # these replace the timeouts for the sentinels
        timeouts = {name.lower(): options[name] for name in TIMEOUTS}
        options["SENTINEL_KWARGS"] = timeouts | options["SENTINEL_KWARGS"]
    factory: Any = get_connection_factory(options=options)
    factory._pools = {}  # otherwise shared by URL with every other cache
    return factory.connect((location.split(",") if isinstance(location, str) else location)[0])


@receiver(setting_changed)
def _reconnect(setting: str, **kwargs: Any) -> None:
    if setting in ("CACHES", "REVIEWLOCKS_CACHE"):
        redis.cache_clear()
        _key_maker.cache_clear()


def fails_closed(call: Callable[P, T]) -> Callable[P, T]:
    @wraps(call)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except (RedisError, RedisClusterException) as error:
            raise LockStoreUnavailable(f"Redis is not available: {error}") from error

    return wrapper


@cache
def _script(name: str) -> tuple[str, bytes]:
    folder = files(__package__) / "scripts"
    source = "".join((folder / f"{part}.lua").read_text("utf-8") for part in ("common", name))
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest().encode()


@fails_closed
def run(name: str, keys: Sequence[str | bytes], *args: str | int) -> Any:
    source, digest = _script(name)
    try:
        return redis().execute_command("EVALSHA", digest, len(keys), *keys, *args)
    except NoScriptError:
        return redis().execute_command("EVAL", source, len(keys), *keys, *args)


@fails_closed
def command(*args: str | int) -> Any:
    return redis().execute_command(*args)


def eviction_policy() -> str | None:
    """Redis's maxmemory-policy, if it has a memory limit."""
    memory = command("INFO", "memory")
    return memory["maxmemory_policy"] if memory.get("maxmemory") else None
