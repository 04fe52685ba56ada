"""Passes over the partitions of a Dask DataFrame, on whichever scheduler is current."""

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import pandas as pd

from pmglm.errors import PmglmError, PmglmWarning, first_of_each, held_warnings, warn
from pmglm.formula.table import Table
from pmglm.numerics.cores import on_one_core
from pmglm.numerics.memory import reusing_memory
from pmglm.progress import Progress

_AT_ONCE = 4  # results that one task adds up
_LONG = 1.0  # seconds, after which a pass shows its progress


def is_partitioned(data: Any) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """As `compute` would join them, with the union of their categories."""
    from dask.dataframe.dispatch import concat

    return concat(list(frames), uniform=True)


@dataclass(frozen=True, eq=False)
class Partitions:
    frame: Any  # the user's own
    labels: tuple[Any, ...]  # of the columns that a pass reads

    @property
    def header(self) -> Table:
        """Every column, with no rows."""
        return Table(self.frame._meta)

    def reading(self, names: Iterable[str]) -> "Partitions":
        """The same with these columns too."""
        self.header.require(names := list(names))
        return replace(self, labels=tuple(dict.fromkeys([*self.labels, *(self.header.labels[n] for n in names)])))

    def mapped(self, function: Callable[[pd.DataFrame, int], Any], like: pd.DataFrame | pd.Series) -> Any:
        """A lazy frame or series, with the columns of `like`, of the function of each partition and a number for it.

        The function gives None for no rows. It is one task, which a worker fetches once. Dask may merge partitions.
        """
        import dask

        meta = like.iloc[:0].set_axis(self.frame._meta.index)
        shared = dask.delayed(_Lazy(function, meta), traverse=False)
        return self.frame[list(self.labels)].map_partitions(_run_lazily, shared, meta=meta, enforce_metadata=False)

    def delayed(self) -> list[Any]:
        """They are not merged for speed, so that they keep the numbers by which the user knows them.

        A row is known by its position, and of Dask's ways to sort or merge only "tasks" gives one order in every pass.
        """
        import dask

        with dask.config.set({"optimization.tune.active": False, "dataframe.shuffle.method": "tasks"}):
            return self.frame[list(self.labels)].to_delayed()

    def summed[T](
        self, function: Callable[..., T | None], title: str, shown: bool = True, beside: Sequence["Partitions"] = ()
    ) -> T | None:
        """The sum of the function of each partition and its number, leaving out what is None.

        Further arguments are the same partition of each table `beside` it. The order of adding is fixed, so the result
        does not depend on the workers, or on whether any is lost. The first warning of each kind is raised here.
        """
        import dask

        shared = dask.delayed(_Task(function), traverse=False)
        parts = zip(*(each.delayed() for each in (self, *beside)), strict=True)
        tasks = leaves = [dask.delayed(_Task.run)(shared, k, *frames) for k, frames in enumerate(parts)]
        while len(tasks) > 1:
            tasks = [dask.delayed(total)(*some) for some in batched(tasks, _AT_ONCE)]
        with Progress(shown, quiet_for=_LONG) as progress:
            progress.begin(f"{title} {len(leaves):,} partition{'s' * (len(leaves) > 1)}")
            client = getattr(dask.base.get_scheduler(collections=tasks), "__self__", None)
            if hasattr(client, "scheduler"):
                found = _on_cluster(client, tasks[0], leaves, progress)
            else:
                found = _here(tasks[0], leaves, progress)
        for message in first_of_each(found.warnings):
            warn(f"{message} This is from partition {found.warnings[message]}, the first to give such a warning.")
        return found.result


@dataclass(frozen=True, eq=False)
class _Outcome:
    result: Any
    warnings: dict[str, int]  # the first partition of each

    def __add__(self, other: "_Outcome") -> "_Outcome":
        both = other.warnings | self.warnings
        kept = first_of_each([*self.warnings, *other.warnings])
        return _Outcome(total(self.result, other.result), {message: both[message] for message in kept})


@dataclass(frozen=True, eq=False)
class _Task:
    function: Callable[..., Any]

    def run(self, number: int, frame: pd.DataFrame, *beside: pd.DataFrame) -> _Outcome:
        try:
            with held_warnings() as held, reusing_memory():
                return _Outcome(on_one_core(self.function, frame, number, *beside), dict.fromkeys(held, number))
        except PmglmError as error:
            raise PmglmError(f"In partition {number}: {error}") from None


@dataclass(frozen=True, eq=False)
class _Lazy:
    function: Callable[[pd.DataFrame, int], Any]
    empty: pd.DataFrame | pd.Series


def _run_lazily(frame: pd.DataFrame, lazy: _Lazy, partition_info: Any = None) -> pd.DataFrame | pd.Series:
    with held_warnings() as held, reusing_memory():
        found = on_one_core(lazy.function, frame, partition_info["number"])
    for message in first_of_each(held):  # on a cluster's worker, only Dask's own `warn` reaches the client
        sys.modules.get("distributed", warnings).warn(message, PmglmWarning)
    return lazy.empty if found is None else found


def total(*results: Any) -> Any:
    """The sum, in order, of those that are not None."""
    first, *others = [result for result in results if result is not None] or [None]
    return sum(others, first)


def _here(last: Any, leaves: Sequence[Any], progress: Progress) -> Any:
    waiting = {leaf.key for leaf in leaves}

    def after_a_task(key: Any, *_: Any) -> None:
        waiting.discard(key)
        progress.update(1 - len(waiting) / len(leaves), force=not waiting)

    return last.compute(optimize_graph=False, callbacks=[(None, None, None, after_a_task, None)])


def _on_cluster(client: Any, last: Any, leaves: Sequence[Any], progress: Progress) -> Any:
    """A future is dropped once it is done, so that workers hold few results. An interrupt drops the others.

    They are not cancelled: cancelling a task along with one that needs it makes the scheduler disconnect the client.
    """
    from distributed import as_completed

    result, *waiting = client.compute([last, *leaves], optimize_graph=False)
    waiting = {future.key: future for future in waiting}
    try:
        for future in as_completed(list(waiting.values()), loop=client.loop):
            if future.status == "error":
                future.result()
            del waiting[future.key]
            progress.update(1 - len(waiting) / len(leaves), force=not waiting)
        return result.result()
    finally:
        for future in (result, *waiting.values()):
            future.release()
