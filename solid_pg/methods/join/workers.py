"""Work in parts, on a few threads, with a chance to cancel between the parts."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar

from solid_pg.methods.arrays import Array
from solid_pg.methods.space import Tick

T = TypeVar("T")


def split(items: Array, size: int) -> list[Array]:
    size = max(size, 1)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _ignore_signals() -> None:
    """A PostgreSQL backend expects them on its main thread."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


class Workers(NamedTuple):
    threads: int
    tick: Tick
    """Only ever called on the caller's thread."""

    def each(self, work: Callable[[Array], T], parts: list[Array]) -> Iterator[T]:
        """The results, in order."""
        if self.threads == 1 or len(parts) == 1:
            for part in parts:
                self.tick("comparing rows")
                yield work(part)
            return
        with ThreadPoolExecutor(self.threads, initializer=_ignore_signals) as pool:
            waiting = [pool.submit(work, part) for part in parts[: self.threads]]
            for following in range(self.threads, self.threads + len(parts)):
                self.tick("comparing rows")
                found = waiting.pop(0).result()
                waiting += [pool.submit(work, part) for part in parts[following : following + 1]]
                yield found

    def awaited(self, work: Callable[[], T], step: str) -> T:
        """For one long call that cannot be interrupted. After a cancel it runs on, and its result is dropped."""
        pool = ThreadPoolExecutor(1, initializer=_ignore_signals)
        future = pool.submit(work)
        pool.shutdown(wait=False)
        while not wait([future], 0.1).done:
            self.tick(step)
        return future.result()
