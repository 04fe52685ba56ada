"""Times to an event, and truncated responses."""

import functools

import numpy as np
import pandas as pd

from benchmarks.features.race import Race, model, real

COLUMNS = ["a", "b", "c", "d", "e"]
RIGHT = " + ".join(COLUMNS)


def _predictors(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, len(COLUMNS))), columns=COLUMNS)
    return rng, table, table.to_numpy() @ np.linspace(-0.4, 0.5, len(COLUMNS))


def followed(rows, law, late=False):
    """About half are censored. With `late`, half enter after 0, and only if they have lasted until then."""
    rng, table, eta = _predictors(2 * rows)
    spent = rng.exponential(size=len(eta))
    time = np.expm1(spent * np.exp(-eta)) ** 0.6 if law == "hazards" else np.exp(eta) * np.expm1(spent) ** 0.6
    start = late * np.maximum(rng.uniform(-0.5, 0.5, len(eta)), 0)
    end = start + rng.uniform(0.1, 2, len(eta))
    table = table.assign(start=start, time=np.minimum(time, end), event=1 * (time < end))
    return table[time > start].head(rows).assign(status=lambda t: np.where(t.event, "none", "right"))


def cut(rows, counts):
    rng, table, eta = _predictors(4 * rows)
    table["y"] = rng.poisson(np.exp(1 + eta)) if counts else rng.normal(2.5 + eta)
    return table[table.y >= 2].head(rows)


def flchain():
    """7,871 people, on the scale of age."""
    table = real("survival/flchain").query("futime > 0")
    columns = {"a": table.kappa, "b": table["lambda"], "c": table.sex == "M", "d": table.mgus, "e": table["sample.yr"]}
    found = pd.DataFrame(columns).astype(float).apply(lambda x: (x - x.mean()) / x.std())
    return found.assign(start=table.age, time=table.age + table.futime / 365.25, event=table.death)


def _eta(pm, table, centre=0.0):
    return pm.Normal("level", centre, 5) + table[COLUMNS].to_numpy() @ pm.Normal("b", 0, 2.5, shape=len(COLUMNS))


def hazards_in_pymc(table):
    """The same spline of the log hazard, in matrices of the log time that each row spends in each piece."""
    import pymc as pm
    import pytensor.tensor as pt

    time, event = table.time.to_numpy(), table.event.to_numpy() == 1
    knots = np.log(np.quantile(time[event], np.linspace(0, 1, 9)))
    unit, knots = np.exp(knots[4]), knots - knots[4]
    widths, edges = np.diff(knots), np.exp(knots[[0, -1]])

    def placed(t):
        x = np.log(np.clip(t, *edges))
        piece = np.clip(np.searchsorted(knots, x) - 1, 0, 7)
        return piece, x - knots[piece], np.minimum(t, edges[0]), np.maximum(t - edges[1], 0)

    with pm.Model() as graph:
        eta = _eta(pm, table)
        slopes = pm.Normal("trend", 0, 5 / knots.std()) + pt.cumsum(pm.Normal("bend", 0, 1.5 / knots.std(), shape=8))
        heights = pt.concatenate([[0.0], pt.cumsum(slopes * widths)])
        heights = heights - heights[4]
        rates = pt.exp(heights + knots)[:-1] / (slopes + 1)
        totals = pt.concatenate([[0.0], pt.cumsum(rates * pt.expm1((slopes + 1) * widths))])

        def spent(piece, into, before, after):
            outside = before * pt.exp(heights[0]) + after * pt.exp(heights[-1])
            return totals[piece] + rates[piece] * pt.expm1((slopes[piece] + 1) * into) + outside

        piece, into, _, _ = stop = placed(time / unit)
        total = spent(*stop) - (spent(*placed(table.start.to_numpy() / unit)) if table.start.any() else 0)
        pm.Potential("y", (event * (eta + heights[piece] + slopes[piece] * into) - pt.exp(eta) * total).sum())
    return graph


def loglogistic_in_pymc(table):
    import pymc as pm
    import pytensor.tensor as pt

    event, late = table.event.to_numpy(), table.start.to_numpy() > 0
    with pm.Model() as graph:
        eta, shape = _eta(pm, table), pm.LogNormal("shape", 0.5, 1.5)
        z = shape * (np.log(table.time.to_numpy()) - eta)
        pm.Potential("y", (event * (pt.log(shape) + z) - (1 + event) * pt.softplus(z)).sum())
        if late.any():
            pm.Potential("entry", pt.softplus(shape * (np.log(table.start.to_numpy()[late]) - eta[late])).sum())
    return graph


def truncated_normal_in_pymc(table):
    import pymc as pm

    with pm.Model() as graph:
        pm.TruncatedNormal("y", _eta(pm, table, 3.0), pm.Exponential("sigma", 1), lower=2, observed=table.y.to_numpy())
    return graph


def _hazards(table, left):
    point = f"survival::coxph({left} ~ {RIGHT}, table)"
    return Race(table, model(f"{left} ~ {RIGHT}", "proportional_hazards"), pymc=hazards_in_pymc, point=point)


def _races(rows):
    times, plain, late = functools.partial(followed, rows), "Surv(time, event)", "Surv(start, time, event)"
    return {
        "proportional_hazards": _hazards(lambda: times("hazards"), plain),
        "proportional_hazards, late entry": _hazards(lambda: times("hazards", True), late),
        "loglogistic": Race(
            lambda: times("odds"),
            model(f"{plain} ~ {RIGHT}", "loglogistic"),
            pymc=loglogistic_in_pymc,
            point=f"survival::survreg({plain} ~ {RIGHT}, table, dist = 'loglogistic')",
        ),
        "loglogistic, late entry": Race(
            lambda: times("odds", True), model(f"{late} ~ {RIGHT}", "loglogistic"), pymc=loglogistic_in_pymc
        ),
        "truncated gaussian": Race(
            lambda: cut(rows, False),
            model(f"truncated(y, lb=2) ~ {RIGHT}"),
            pymc=truncated_normal_in_pymc,  # Bambi's finds no point to start from
        ),
        "truncated poisson": Race(
            lambda: cut(rows, True),
            model(f"truncated(y, lb=2) ~ {RIGHT}", "poisson"),
            bambi=model(f"truncated(y, lb=2) ~ {RIGHT}", "poisson", library="bambi"),
        ),
    }


RACES = {f"{name}, {rows:,}": race for rows in (5000, 100_000) for name, race in _races(rows).items()}
RACES["proportional_hazards, flchain"] = _hazards(flchain, "Surv(start, time, event)")
