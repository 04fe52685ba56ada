"""Cross-validation of one fit, for `Fit` and for `compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmglm.design.partitioned.whole import refusal
from pmglm.errors import PmglmError, name_rows, warn
from pmglm.inference.diagnosis.report import Diagnosis
from pmglm.inference.sampling.options import Options
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import row_labels
from pmglm.posterior.partitioned import scores
from pmglm.posterior.scoring import psis, validation
from pmglm.spec import Spec


def loo_scores(
    posterior: Posterior, diagnosis: Diagnosis, options: Options, refit: bool, opening: str
) -> validation.Scores:
    """Leave-one-out scores, with a warning of any unreliable rows that starts with `opening`."""
    if not isinstance(refit, bool | np.bool_):
        raise PmglmError(f"refit must be True or False, not {refit!r}.")
    if refit:
        options.require_own("refit=True")
    found = validation.leave_one_out(posterior, efficiency(posterior, diagnosis), options if refit else None)
    if len(bad := found.unreliable):
        way_out = "Use refit=True to fit again without each, or k-fold cross-validation if they are many."
        way_out = "Sample the graph again without each of them." if options.imported else way_out
        warn(
            f"{opening}leave-one-out estimate is unreliable on {name_rows(posterior.spec.rows.index[bad])}, "
            f"whose Pareto k is above {psis.good_k(found.draws):.2f}. {way_out}"
        )
    return found


def efficiency(posterior: Posterior, diagnosis: Diagnosis) -> float:
    """The effective draws in a typical parameter, as a share of all."""
    return float(np.nan_to_num(diagnosis.mixing.of(diagnosis.mixing.judged)[0] / posterior.size, nan=1.0).mean())


def whole_scores(fits: Mapping[str, tuple[Posterior, Diagnosis]], refit: bool, shown: bool) -> scores.Sums:
    """`loo_scores` summed over a partitioned table, for each fit by the `opening` of its warning."""
    if refit is not False:
        raise refusal("refit=", "Leave it out.")
    found = scores.leave_one_out([(each, efficiency(each, diagnosis)) for each, diagnosis in fits.values()], shown)
    for (opening, (posterior, _)), counts, worst in zip(fits.items(), found.counts, found.worst, strict=True):
        if bad := counts[1:].sum():
            rows = ", ".join(row for _, row in worst)
            warn(
                f"{opening}leave-one-out estimate is unreliable on {bad:,} row{'s' * int(bad > 1)}, whose Pareto k is "
                f"above {psis.good_k(posterior.size):.2f}. The highest: {rows}. Check those rows, and whether the "
                "family's tails are heavy enough for them."
            )
    return found


def held_out_groups(spec: Spec, groups: Any) -> pd.Categorical | None:
    """Each row's group, where whole groups are to be held out."""
    return None if groups is None else row_labels(spec, groups, "groups").array
