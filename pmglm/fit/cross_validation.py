"""Cross-validation of one fit, for `Fit` and for `compare`."""

from typing import Any

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError, name_rows, warn
from pmglm.inference.diagnosis.report import Diagnosis
from pmglm.inference.sampling.options import Options
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import row_labels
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
    efficiency = float(np.nan_to_num(diagnosis.mixing.of(diagnosis.mixing.judged)[0] / posterior.size, nan=1.0).mean())
    scores = validation.leave_one_out(posterior, efficiency, options if refit else None)
    if len(bad := scores.unreliable):
        way_out = "Use refit=True to fit again without each, or k-fold cross-validation if they are many."
        way_out = "Sample the graph again without each of them." if options.imported else way_out
        warn(
            f"{opening}leave-one-out estimate is unreliable on {name_rows(posterior.spec.rows.index[bad])}, "
            f"whose Pareto k is above {psis.good_k(scores.draws):.2f}. {way_out}"
        )
    return scores


def held_out_groups(spec: Spec, groups: Any) -> pd.Categorical | None:
    """Each row's group, where whole groups are to be held out."""
    return None if groups is None else row_labels(spec, groups, "groups").array
