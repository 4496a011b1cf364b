"""Decoding on every core without reading ahead without bound."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from runtime.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def read_ahead(
    read: Callable[[_Item], _Result], items: Iterable[_Item], most_workers: int = 8
) -> Generator[tuple[_Item, Future[_Result]], None, None]:
    """Each item in order with the future of its result. `Executor.map` would hold every result at once."""
    workers = min(os.cpu_count() or 1, most_workers)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[tuple[_Item, Future[_Result]]] = deque()
        for item in items:
            pending.append((item, pool.submit(read, item)))
            if len(pending) > workers:
                yield pending.popleft()
        while pending:
            yield pending.popleft()


def read_all(
    read: Callable[[_Item], _Result], items: Iterable[_Item], problems: list[str]
) -> Iterator[tuple[_Item, _Result]]:
    """The items that can be read; the others' messages go to `problems`, so that all are reported at once."""
    for item, future in read_ahead(read, items):
        try:
            result = future.result()
        except InputError as error:
            problems.append(str(error))
        else:
            yield item, result


def refuse(problems: list[str]) -> None:
    if problems:
        more = f" (and {len(problems) - 1} more; `coal-train check` lists them all)" if len(problems) > 1 else ""
        raise InputError(problems[0] + more)
