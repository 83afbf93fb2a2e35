"""Work on another thread's event loop behaves as if it were awaited here."""

import asyncio
import contextvars
import threading

import pytest

from driftlab.runtime.core.crossing import on_loop


@pytest.fixture
def other():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_many_callers_on_several_threads_each_get_their_own_result_and_context(other):
    number = contextvars.ContextVar("number")

    async def read():
        assert asyncio.get_running_loop() is other
        return number.get()

    async def call(given):
        number.set(given)
        return [await on_loop(other, read()) for _ in range(20)]

    async def calls():
        return await asyncio.wait_for(asyncio.gather(*map(call, range(20))), 60)

    async def threads():
        return await asyncio.gather(*(asyncio.to_thread(asyncio.run, calls()) for _ in range(3)))

    assert asyncio.run(threads()) == [[[given] * 20 for given in range(20)]] * 3


def test_an_exception_comes_back(other):
    async def fail():
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        asyncio.run(on_loop(other, fail()))


def test_cancelling_the_wait_cancels_the_work(other):
    began, cancelled = threading.Event(), threading.Event()

    async def work():
        try:
            began.set()
            await asyncio.sleep(1000)
        finally:
            cancelled.set()

    async def give_up():
        waiting = asyncio.create_task(on_loop(other, work()))
        await asyncio.to_thread(began.wait)
        waiting.cancel()

    asyncio.run(give_up())
    assert cancelled.wait(60)
