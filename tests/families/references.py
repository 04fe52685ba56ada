"""Textbook densities in mpmath, which share nothing with the package."""

import mpmath as mp


def _both(function):
    return lambda eta: (function(eta), function(-eta))


def _plain(function):
    return lambda eta: (function(eta), 1 - function(eta))


def student_cdf(nu, x):
    tail = mp.betainc(mp.mpf(nu) / 2, 0.5, 0, nu / (nu + mp.mpf(x) ** 2), regularized=True) / 2
    return tail if x < 0 else 1 - tail


# From eta to the value and 1 minus the value.
INVERSES = {
    "identity": _plain(lambda eta: eta),
    "log": _plain(mp.exp),
    "sqrt": _plain(lambda eta: eta**2),
    "inverse": _plain(lambda eta: 1 / eta),
    "logit": _both(lambda eta: 1 / (1 + mp.exp(-eta))),
    "probit": _both(mp.ncdf),
    "cauchit": _both(lambda eta: 0.5 + mp.atan(eta) / mp.pi),
    "loglog": lambda eta: (mp.exp(-mp.exp(-eta)), -mp.expm1(-mp.exp(-eta))),
    "robit(7)": _both(lambda eta: student_cdf(7, eta)),
    "cloglog": lambda eta: (-mp.expm1(-mp.exp(eta)), mp.exp(-mp.exp(eta))),
}


def _between(lower, upper):
    return upper[0] - lower[0] if upper[0] < 0.5 else lower[1] - upper[1]


def _weibull_hazard(y, p):
    return (y * mp.gamma(1 + 1 / p.get("shape", mp.mpf(1))) / p["mu"]) ** p.get("shape", 1)


def _weibull(y, p):
    return p.get("shape", 1) / y * _weibull_hazard(y, p) * mp.exp(-_weibull_hazard(y, p))


def _student_t(y, p):
    nu, z = p["nu"], (y - p["mu"]) / p["sigma"]
    return (1 + z**2 / nu) ** (-(nu + 1) / 2) / (mp.sqrt(nu) * mp.beta(0.5, nu / 2) * p["sigma"])


def _gamma(y, p):
    rate = p["shape"] / p["mu"]
    return rate ** p["shape"] * y ** (p["shape"] - 1) * mp.exp(-rate * y) / mp.gamma(p["shape"])


def _beta(y, p):
    a, b = p["mu"] * p["phi"], p["1 - mu"] * p["phi"]
    return y ** (a - 1) * (1 - y) ** (b - 1) * mp.gamma(p["phi"]) / (_gamma_function(a) * _gamma_function(b))


def _gamma_function(a):
    return 1 / a if a < 1e-100 else mp.gamma(a)


def _rising(a, k):
    return mp.fprod(a + j for j in range(int(k)))


def _beta_binomial(y, p):
    a, b, n = p["mu"] * p["phi"], p["1 - mu"] * p["phi"], p["trials"]
    return mp.binomial(n, y) * _rising(a, y) * _rising(b, n - y) / _rising(p["phi"], n)


def _negative_binomial(y, p):
    mu, m = p["mu"], p["m"]
    return _rising(m, y) / mp.factorial(y) * (m / (m + mu)) ** m * (mu / (m + mu)) ** y


def _ordinal(y, p):
    cuts = [
        value - p.get(name.replace("cutpoint", "cs"), 0) for name, value in p.items() if name.startswith("cutpoint")
    ]
    cuts = [INVERSES[p["link"]]((cut - p["mu"]) / p.get("sigma", 1)) for cut in cuts]
    ends = [(0, 1), *cuts, (1, 0)]
    return _between(ends[int(y)], ends[int(y) + 1])


def _categorical(y, p):
    odds = [1, *(mp.exp(value) for name, value in p.items() if name.startswith("mu["))]
    return odds[int(y)] / mp.fsum(odds)


_DENSITIES = {
    "gaussian": lambda y, p: mp.npdf(y, p["mu"], p["sigma"]),
    "student_t": _student_t,
    "lognormal": lambda y, p: mp.npdf(mp.log(y), mp.log(p["mu"]), p["sigma"]) / y,
    "gamma": _gamma,
    "inverse_gaussian": lambda y, p: (
        mp.sqrt(p["lam"] / (2 * mp.pi * y**3)) * mp.exp(-p["lam"] * (y / p["mu"] - 1) ** 2 / (2 * y))
    ),
    "exponential": lambda y, p: mp.exp(-y / p["mu"]) / p["mu"],
    "weibull": _weibull,
    "beta": _beta,
    "bernoulli": lambda y, p: p["mu"] if y else p["1 - mu"],
    "binomial": lambda y, p: mp.binomial(p["trials"], y) * p["mu"] ** y * p["1 - mu"] ** (p["trials"] - y),
    "beta_binomial": _beta_binomial,
    "poisson": lambda y, p: p["mu"] ** y * mp.exp(-p["mu"]) / mp.factorial(y),
    "negative_binomial": _negative_binomial,
    "ordinal": _ordinal,
    "categorical": _categorical,
}

_TAILS = {
    "gaussian": lambda y, p: INVERSES["probit"]((y - p["mu"]) / p["sigma"]),
    "lognormal": lambda y, p: INVERSES["probit"](mp.log(y / p["mu"]) / p["sigma"]),
    "weibull": lambda y, p: (-mp.expm1(-_weibull_hazard(y, p)), mp.exp(-_weibull_hazard(y, p))),
}
_TAILS["exponential"] = _TAILS["weibull"]


def density(name, y, p):
    if n := p.get("precision"):
        rest = {key: value for key, value in p.items() if key != "precision"}
        changes = {"sigma": 1 / mp.sqrt(n), "shape": n, "lam": n}
        return density(name, y, {key: v * changes[key] if key in changes else v for key, v in rest.items()})
    if name.startswith("se_"):
        base = name.removeprefix("se_").removeprefix("sigma_")
        return density(base, y, p | {"sigma": mp.hypot(p["se"], p.get("sigma", 0))})
    if base := name.partition("zero_inflated_")[2]:
        return p["pi"] * density(base, y, p) + (y == 0) * p["1 - pi"]
    if base := name.partition("zero_truncated_")[2]:
        return density(base, y, p) / (1 - density(base, mp.mpf(0), p))
    if base := name.partition("hurdle_")[2]:
        part = base if base in ("gamma", "lognormal") else f"zero_truncated_{base}"
        return p["pi"] * density(part, y, p) if y else p["1 - pi"]
    if base := name.partition("censored_")[2]:
        if p["censoring"] == 0:
            return density(base, y, p)
        lower = _TAILS[base](y, p)
        return {-1: lower[0], 1: lower[1], 2: _between(lower, _TAILS[base](p["upper"], p))}[int(p["censoring"])]
    return _DENSITIES[name](y, p)


@mp.workdps(90)
def value_and_gradient(family, etas, row):
    """One row's log density and its derivative by each eta, by central differences in 90 digits."""

    def log_density(etas):
        p = {"link": family.link, **{name: mp.mpf(float(value)) for name, value in row.items()}}
        for parameter, eta in zip(family.parameters, etas, strict=True):
            p[parameter.name], p[f"1 - {parameter.name}"] = INVERSES[parameter.link.name](eta)
        return mp.log(density(family.name, p["y"], p))

    etas, step = [mp.mpf(float(eta)) for eta in etas], mp.mpf(10) ** -25
    found = [log_density(etas)]
    for k in range(len(etas)):
        up, down = (log_density([*etas[:k], etas[k] + h, *etas[k + 1 :]]) for h in (step, -step))
        found.append((up - down) / (2 * step))
    return [float(value) for value in found]
