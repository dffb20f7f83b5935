"""Calling the locks from a task that may be cancelled at any `await`."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, TypeVar

from asgiref.sync import sync_to_async

T = TypeVar("T")
Handle = TypeVar("Handle", bound=AbstractAsyncContextManager)


async def to_the_end(
    call: Callable[..., T], *arguments: Any, undo: Callable[[T], Any] | None = None
) -> T:
    """Run the call in Django's thread, and let it finish even if this task is cancelled.

    The caller then never gets the result, so `undo` does.
    """
    running = asyncio.ensure_future(sync_to_async(call)(*arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        while not running.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])
        if not running.cancelled() and running.exception() is None and undo:
            await to_the_end(undo, running.result())
        raise


class Acquiring(Coroutine[Any, Any, Handle], Generic[Handle]):
    """A coroutine that gives a lock, and that `async with` can also take directly."""

    def __init__(self, coroutine: Coroutine[Any, Any, Handle]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Handle]:
        return self._coroutine.__await__()

    async def __aenter__(self) -> Handle:
        self._lock = await self._coroutine
        return await self._lock.__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        await self._lock.__aexit__(*error)
