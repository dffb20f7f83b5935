"""The async calls, and tasks that are cancelled in them."""

import asyncio
import threading

import pytest
from asgiref.sync import async_to_sync, sync_to_async

from loanlocks import locks, signals
from loanlocks.exceptions import LockHeld

from .helpers import outcomes, take


def test_the_async_calls_do_what_the_others_do():
    async def trade():
        async with locks.aacquire("L1", trade_code="PLAIN") as lock:
            await lock.arenew(60)
            assert (await sync_to_async(locks.current)("L1")).expires_at == lock.expires_at
            with pytest.raises(LockHeld):
                await locks.aacquire("L1", trade_code="PLAIN", wait=0.01)
        async with await locks.aacquire("L1", trade_code="KEEP") as lock:
            await lock.arelease(failed=True)
        await locks.aacquire("L1", trade_code="PLAIN", serial_no="S")
        await locks.arelease("L1", serial_no="S")

    async_to_sync(trade)()
    assert outcomes() == ["completed", "failed", "completed"]


def test_a_task_cancelled_while_it_waits_takes_nothing():
    holder = take()

    async def wait_and_disconnect():
        waiter = asyncio.create_task(locks.aacquire("L1", trade_code="PLAIN", wait=3600))
        await sync_to_async(locks.holder)("L1")  # the thread is free, though the waiter waits
        waiter.cancel()
        await sync_to_async(holder.release)()
        await asyncio.wait([waiter])
        assert waiter.cancelled()

    async_to_sync(wait_and_disconnect)()
    assert locks.holder("L1") is None


def test_a_task_cancelled_as_its_lock_is_granted_gives_it_back():
    async def disconnect_at_the_grant():
        loop, cancelled = asyncio.get_running_loop(), threading.Event()

        def receiver(**kwargs):
            for step in (task.cancel, task.cancel, cancelled.set):
                loop.call_soon_threadsafe(step)
            cancelled.wait(60)

        signals.lock_acquired.connect(receiver)
        task = asyncio.create_task(locks.aacquire("L1", trade_code="KEEP"))
        await asyncio.wait([task])
        signals.lock_acquired.disconnect(receiver)
        assert task.cancelled()

    async_to_sync(disconnect_at_the_grant)()
    assert outcomes() == ["failed"]


def test_a_task_cancelled_in_its_trade_records_the_failure():
    async def disconnect_in_the_trade():
        async def trade():
            async with locks.aacquire("L1", trade_code="KEEP"):
                asyncio.current_task().cancel()
                await asyncio.Event().wait()

        await asyncio.wait([asyncio.create_task(trade())])

    async_to_sync(disconnect_in_the_trade)()
    assert locks.holder("L1").error == "CancelledError"
