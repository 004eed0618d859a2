"""One thread pool, for work that releases the GIL."""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from infogeo.numerics.progress import progress

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_CORES, thread_name_prefix="infogeo")


def _limit_from_environment() -> int:
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return min(_CORES, max(1, int(setting))) if setting.isdecimal() else _CORES


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # the parent's threads are not in the child
_limit = _limit_from_environment()
_this_thread = threading.local()


def limit_threads(count: int) -> int:
    """Limit the threads that one call may use, and return the previous limit.

    The limit starts at ``OMP_NUM_THREADS`` if that is set, else at the number of cores. Results
    do not depend on it.

    Examples
    --------
    >>> before = ig.limit_threads(1)
    >>> ig.limit_threads(before)
    1
    """
    global _limit
    if operator.index(count) < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    previous, _limit = _limit, min(count, _CORES)
    return previous


def cut(span: slice, most: int) -> list[slice]:
    """Cut a slice into the fewest equal parts that are no longer than `most`."""
    length = span.stop - span.start
    count = -(-length // most)
    ends = [span.start + length * i // count for i in range(1, count + 1)]
    return list(map(slice, [span.start, *ends], ends))


@contextmanager
def alone() -> Iterator[None]:
    """Keep all tasks on this thread, in order: the pool is busy, or they call users' functions."""
    was_busy, _this_thread.busy = getattr(_this_thread, "busy", False), True
    try:
        yield
    finally:
        _this_thread.busy = was_busy


def run_all(task: Callable[[int], None], count: int, label: str) -> None:
    """Call task(0), ..., task(count − 1), sharing them between this thread and the pool."""
    if count <= 1 or getattr(_this_thread, "busy", False):
        for number in range(count):
            task(number)
        return

    queue = iter(range(count))

    @alone()
    def work(numbers: Iterable[int]) -> None:
        try:
            for number in numbers:
                task(number)
        finally:
            deque(queue, maxlen=0)  # after an error or Ctrl-C, leave the others nothing to do

    # The context carries NumPy's error state.
    helpers = [_pool.submit(copy_context().run, work, queue) for _ in range(min(_limit, count) - 1)]
    work(progress(queue, count, label))
    for helper in helpers:
        if not helper.cancel():
            helper.result()
