"""Where the data are few, the defaults must predict new rows as well as those of another commit."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.commits import ROOT, run_at
from benchmarks.sweep.case import Case
from benchmarks.sweep.scarce import SCARCE
from benchmarks.sweep.scoring import CASES, Sample, observations, scores
from benchmarks.sweep.size import coefficients

ROWS_A_COEFFICIENT = (4, 5, 6)  # one sample of each size
LEAST_ROWS, LEAST_HELD_OUT = 20, 5
STATED = {case.name: (rows, count) for case, rows, count in SCARCE}


def samples(case: Case) -> list[Sample]:
    """A model's small samples. A table that is itself small may have none."""
    if case.name in STATED:
        rows, count = STATED[case.name]
        return [Sample(case.name, rows, seed) for seed in range(count)]
    columns = len(coefficients(case.model()))
    sizes = [max(LEAST_ROWS, each * columns) for each in ROWS_A_COEFFICIENT]
    most = len(observations(case.name)) - LEAST_HELD_OUT
    return [Sample(case.name, rows, seed) for seed, rows in enumerate(sizes) if rows <= most]


def scores_at(commit: str, wanted: list[Sample]) -> dict[str, float | None]:
    """The scores of this checkout's samples under that commit's pmglm."""
    return run_at(commit, "benchmarks.sweep.scoring", stdin=json.dumps(wanted))


def kept_scores_at(commit: str, wanted: list[Sample], path: Path | None) -> dict[str, float | None]:
    """The same, computing only those that the file lacks, and adding them to it."""
    commit = subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    kept = json.loads(path.read_text(encoding="utf-8")) if path and path.exists() else {}
    known = kept.setdefault(commit, {})
    if missing := [sample for sample in wanted if sample.key not in known]:
        known |= scores_at(commit, missing)
        if path:
            path.write_text(json.dumps(kept, indent=1), encoding="utf-8")
    return known


def table(wanted: list[Sample], theirs: dict[str, float | None]) -> pd.DataFrame:
    """A row for each sample, with its score `here` and `there`, which is NaN where it was refused."""
    results = pd.DataFrame(wanted, index=[sample.key for sample in wanted])
    return results.assign(
        family=[CASES[name].family for name in results["model"]],
        here=pd.Series(scores(wanted), dtype=float),
        there=pd.Series(theirs, dtype=float),
    )


def run(cases: list[Case], commit: str, path: Path | None = None) -> pd.DataFrame:
    """Score every sample under both commits."""
    wanted = [sample for case in cases for sample in samples(case)]
    return table(wanted, kept_scores_at(commit, wanted, path))


def _summary(gains: pd.Series) -> pd.Series:
    """One wild extrapolation can decide the mean, so the mean without a tenth at each end stands beside it."""
    centres = {"median": gains.median(), "trimmed": stats.trim_mean(gains, 0.1)}
    return pd.Series({"models": len(gains), "mean": gains.mean(), "se": gains.sem(), **centres})


def _show(title: str, frame: pd.DataFrame) -> None:
    if len(frame):
        print(f"{title}:\n{frame.to_string(float_format='{:.3f}'.format, formatters={'models': '{:.0f}'.format})}\n")


def report(results: pd.DataFrame, everything: bool = False) -> None:
    """Print the gain in log score a row over the other commit. A family's standard error is that among its models."""
    both = results[["here", "there"]]
    finite = np.isfinite(both)
    scored = results[finite.all(axis=1)].assign(gain=lambda d: d["here"] - d["there"])
    models = scored.groupby(["model", "family"]).agg(
        samples=("gain", "size"),
        here=("here", "mean"),
        there=("there", "mean"),
        gain=("gain", "mean"),
        se=("gain", "sem"),
        median=("gain", "median"),
    )
    stated = models.index.get_level_values("model").isin(STATED)
    swept = models[~stated].sort_values("gain")
    if len(swept):
        families = {family: _summary(gains) for family, gains in swept.groupby("family")["gain"]}
        _show(
            "Gain a row; above 0, this checkout is better", pd.DataFrame(families | {"all": _summary(swept["gain"])}).T
        )
    _show("Models, worst first", swept if everything else swept.head(8))
    _show("Samples of a stated size", models[stated])
    _show("Scored by one commit alone", both[finite["here"] != finite["there"]])
    print(
        f"{len(results)} samples: {len(scored)} compared, {both.isna().any(axis=1).sum()} refused, "
        f"{np.isinf(both).any(axis=1).sum()} with a row of no density."
    )
