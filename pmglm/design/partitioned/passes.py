"""Passes over the partitions of a Dask DataFrame, on whichever scheduler is current."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import pandas as pd

from pmglm.errors import PmglmError
from pmglm.numerics.cores import serial_blas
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

    def delayed(self) -> list[Any]:
        """They are not merged for speed, so that they keep the numbers by which the user knows them."""
        import dask

        with dask.config.set({"optimization.tune.active": False}):
            return self.frame[list(self.labels)].to_delayed()

    def summed[T](self, function: Callable[[pd.DataFrame, int], T | None], title: str, shown: bool = True) -> T | None:
        """The sum of the function of each partition and its number, leaving out what is None.

        The order of adding is fixed, so the result does not depend on the workers, or on whether any is lost.
        """
        import dask

        shared = dask.delayed(_Task(function), traverse=False)
        tasks = leaves = [dask.delayed(_Task.run)(shared, part, k) for k, part in enumerate(self.delayed())]
        while len(tasks) > 1:
            tasks = [dask.delayed(total)(*some) for some in batched(tasks, _AT_ONCE)]
        with Progress(shown, quiet_for=_LONG) as progress:
            progress.begin(f"{title} {len(leaves):,} partition{'s' * (len(leaves) > 1)}")
            client = getattr(dask.base.get_scheduler(collections=tasks), "__self__", None)
            if hasattr(client, "scheduler"):
                return _on_cluster(client, tasks[0], leaves, progress)
            return _here(tasks[0], leaves, progress)


@dataclass(frozen=True, eq=False)
class _Task:
    function: Callable[[pd.DataFrame, int], Any]

    @serial_blas()
    def run(self, frame: pd.DataFrame, number: int) -> Any:
        try:
            return self.function(frame, number)
        except PmglmError as error:
            raise PmglmError(f"In partition {number}: {error}") from None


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
    """A future is dropped once it is done, so that workers hold few results. An interrupt cancels the others."""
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
        client.cancel([result, *waiting.values()])
