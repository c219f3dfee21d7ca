"""Spread a population over the cores.

Each thread takes a small group of members through its whole training, so threads never wait for each
other and a group's activations stay in the cache. The kernels release the GIL. The pools last for one
call, and the caller's threads keep their settings.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import torch

from nextbar.engine.cpu.buffers import recycle_on_this_thread
from nextbar.support.parallel import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD = 8_000_000  # multiplications; waking a thread costs about as much as half of these
_OMP_PAUSE_SOFT = 1  # from omp.h

_worker = threading.local()

if sys.platform == "linux":
    # GNU OpenMP keeps PyTorch's threads between operations, and a forked child would wait for them for ever.
    # Pausing ends them, and each process starts its own when it next needs them.
    os.register_at_fork(before=lambda: ctypes.CDLL(torch._C.__file__).omp_pause_resource_all(_OMP_PAUSE_SOFT))


class GpuGroupSize(NamedTuple):
    """Its groups run one at a time: one thread keeps a GPU busy, and graphs cannot be captured in parallel."""

    members: int


GroupSize = int | GpuGroupSize | None


@contextmanager
def within_quota() -> Iterator[None]:
    """Hold PyTorch to the usable cores. It counts the host's, even in a container with a CPU quota."""
    cores, setting = usable_cores(), torch.get_num_threads()
    if cores == setting:
        yield
        return
    torch.set_num_threads(cores)
    try:
        yield
    finally:
        torch.set_num_threads(setting)


@within_quota()
def map_groups(
    work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item], size: GroupSize
) -> list[Result]:
    """Run `work` on groups of at most `size` items, and return one result per item, in order.

    With no size, items take turns and PyTorch's own threads share each operation.
    `torch.set_num_threads` limits the cores used.
    """
    if size is None or not items:
        # On the caller's thread: a second OpenMP team would slow every one of PyTorch's barriers.
        return [result for item in items for result in work([item])]
    if isinstance(size, GpuGroupSize):
        return [result for group in _even_groups(items, size.members, 1) for result in work(group)]
    cores = torch.get_num_threads()
    workers = min(cores, len(items))
    cancelled, share = threading.Event(), cores // workers

    def prepare() -> None:
        torch.get_num_threads()  # PyTorch sets a thread up lazily, which would undo the next line
        torch.set_num_threads(1)  # its idle threads would spin on the kernels' cores
        torch.set_flush_denormal(True)  # decaying gradients turn denormal, which is many times slower
        recycle_on_this_thread()

    def run(group: Sequence[Item]) -> Sequence[Result]:
        with closing(_SpareThreads(share - 1)) as _worker.spare:
            _worker.cancelled = cancelled
            return work(group)

    pool = ThreadPoolExecutor(workers, initializer=prepare)
    try:
        return [result for results in pool.map(run, _even_groups(items, size, workers)) for result in results]
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # the workers' setting is also the default for new threads


def _even_groups(items: Sequence[Item], size: int, workers: int) -> list[Sequence[Item]]:
    count = min(len(items), workers * -(-len(items) // (size * workers)))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def parallel_for(run: Callable[[int, int], None], total: int, width: int, operations: int) -> None:
    """Call `run(first, last)` to cover `total` rows in slices of `width`, on this group's spare cores too."""
    spare, slices = getattr(_worker, "spare", None), -(-total // width)
    if spare is None or operations < _WORTH_A_THREAD:
        run(0, total)
        return
    parts = min(spare.count + 1, slices)
    spare.run(run, list(pairwise(min(total, slices * part // parts * width) for part in range(parts + 1))))


class _SpareThreads:
    """Threads for a group's spare cores. They are called several times a step, and futures cost too much."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._jobs, self._failures = SimpleQueue[Any](), SimpleQueue[BaseException | None]()
        self._threads: list[threading.Thread] = []

    def run(self, job: Callable[[int, int], None], spans: list[tuple[int, int]]) -> None:
        while len(self._threads) < len(spans) - 1:
            self._threads.append(threading.Thread(target=self._serve))
            self._threads[-1].start()
        for span in spans[1:]:
            self._jobs.put(partial(job, *span))
        job(*spans[0])
        for _ in spans[1:]:
            if failure := self._failures.get():
                raise failure

    def close(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        torch.set_flush_denormal(True)
        while job := self._jobs.get():
            failure = None
            try:
                job()
            except BaseException as error:
                failure = error
            del job  # or its arrays could not be recycled
            self._failures.put(failure)


def stop_if_cancelled() -> None:
    """End this thread's work once the caller has been interrupted or another group has failed."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError
