"""Fits of any model whose draws no sampler made, so that every result is an exact function of known numbers."""

import zlib

import numpy as np
from scipy import special

import pmglm
from pmglm.fit.partitioned import fit_of
from pmglm.inference.diagnosis.report import Run, by_variable, diagnose
from pmglm.inference.sampling.options import Options
from tests.families.cases import CASES


def table(family, rows=40):
    """The family's case, with weights `w` that include 0, an exposure `t`, a column `z`, and a shuffled index."""
    rng = np.random.default_rng(7)
    more = {"w": np.resize([2, 0, 1, 5, 1, 3, 1], rows), "t": rng.uniform(0.5, 3, rows), "z": rng.normal(size=rows)}
    return CASES[family](rows=rows)["data"].assign(**more).set_axis(rng.permutation(rows))


def repeated(data):
    """Each row as often as its weight."""
    return data.loc[data.index.repeat(data.w)].reset_index(drop=True).assign(w=1)


def _draws(spec, label, centre, spread, shape):
    rng = np.random.default_rng(zlib.crc32(label.encode()))
    typical, noise = rng.uniform(-0.5, 0.5), spread * rng.normal(size=shape)
    domain = next((part.parameter.domain for part in spec.parts if part.constant and part.name == label), None)
    if label in spec.fixed:
        return np.full(shape, spec.fixed[label])
    if domain == (0, 1):
        return special.expit(special.logit(centre or 0.7) + noise)
    if domain == (0, np.inf) or "sd(" in label or "horseshoe" in label:
        return (centre or np.exp(typical)) * np.exp(noise)
    if label.startswith("cutpoint"):
        typical = 1.5 * int(label[9:-1]) - 1
    return (typical if centre is None else centre) + noise


def invented(model, centres=None, spread=0.1, draws=60):
    """Two chains around these centres, by label. A label has the same draws in every model."""
    spec, never = model._spec, np.zeros((2, draws), bool)
    cells = np.stack([_draws(spec, k, (centres or {}).get(k), spread, never.shape) for k in spec.labels], axis=2)
    run = Run(by_variable(spec, cells), {"diverging": never}, diagnose(spec, cells, never, "invention"))
    return fit_of(spec, run, Options(draws, 2), model)


def weighted(family, right="x + f", rows=40, centres=None, **arguments):
    """An invented fit of the family's table under its weights, and that table."""
    case, data = CASES[family](), table(family, rows)
    formula = f"{case['formula'].split('~')[0]}~ {right}"
    return invented(pmglm.Model(formula, data, case["family"], weights="w", **arguments), centres), data


def drawn(fit, quantity, *arguments, **options):
    """`Fit.draws`, with the draws along the last axis."""
    values = fit.draws(quantity, *arguments, **options).to_numpy()
    return values.reshape(-1, *values.shape[2:]).T
