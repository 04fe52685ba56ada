"""Textbook densities in mpmath, which share no mathematics with the package."""

import functools
from itertools import pairwise

import mpmath as mp

from pmglm.families.registry import unwrapped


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
    "shifted logit": _plain(lambda eta: 1 + 1 / (1 + mp.exp(-eta))),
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


def _spline_hazard(y, p):
    """The hazard, and its integral: piece by piece a power of time."""
    knots, middle = [mp.mpf(knot) for knot in p["knots"]], (len(p["knots"]) - 1) // 2

    def hazard(t):
        x = [mp.log(min(max(t, knots[0]), knots[-1]) / knot) for knot in knots]
        bends = (p[f"bend[{k}]"] * max(x[k] if k > middle else -x[k], 0) for k in range(1, len(knots) - 1))
        return p["mu"] * mp.exp(p["trend"] * x[middle] + mp.fsum(bends))

    ends = [*(knot for knot in knots if knot < y), y]
    total = ends[0] * hazard(ends[0])
    for a, b in pairwise(ends):
        total += (b * hazard(b) - a * hazard(a)) * mp.log(b / a) / mp.log(b * hazard(b) / (a * hazard(a)))
    return hazard(y), total


def _loglogistic_tails(y, p):
    return INVERSES["logit"](p["shape"] * mp.log(y / p["mu"]))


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


def _multinomial(y, p):
    counts = [value for name, value in p.items() if name.startswith("count ")]
    return mp.factorial(y) * mp.fprod(
        _categorical(k, p) ** count / mp.factorial(count) for k, count in enumerate(counts)
    )


def _ordered_beta(y, p):
    above_zero, one = (1 / (1 + mp.exp(p[cut]) * p["1 - mu"] / p["mu"]) for cut in ("cut_zero", "cut_one"))
    return one if y == 1 else 1 - above_zero if y == 0 else (above_zero - one) * _beta(y, p)


@functools.cache
@mp.workdps(90)
def _log_gamma(x):
    return mp.loggamma(x)


def outwards(log_term, start, least, sd=0):
    """By n, the terms of a log-concave series around `start`, to the first that is under 1e-30 of the greatest.

    If they make a wide bell that is clear of 0, only every (sd / 2)-th is taken, which is right to 30 digits.
    """
    stride = int(sd / 2) if sd > 4 and start > 14 * sd else 1
    found, top = {}, -mp.inf
    for n, step in ((int(start), stride), (int(start) - stride, -stride)):
        log = mp.inf
        while n >= least and log > top - 70:
            log = log_term(n)
            found[n], top, n = stride * mp.exp(log), max(top, log), n + step
    return found


def claims(y, p):
    """By n, the joint density of n claims and their sum y."""
    mu, phi, power = p["mu"], p["phi"], p["power"]
    rate, shape = mu ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
    scale = phi * (power - 1) * mu ** (power - 1)
    if not y:
        return {0: mp.exp(-rate)}
    peak, slope = y ** (2 - power) / (phi * (2 - power)), mp.log(rate) + shape * mp.log(y / scale)
    terms = outwards(
        lambda n: n * slope - _log_gamma(n + 1) - _log_gamma(n * shape), peak + 1, 1, mp.sqrt(peak * (power - 1))
    )
    return {n: term * mp.exp(-rate - y / scale) / y for n, term in terms.items()}


@functools.cache
def com_poisson(mu, nu):
    """log lambda, and the sum of lambda^n / n!^nu: by Newton's method on the mean, with its steps limited."""
    theta = mp.log(mu) + (nu - 1) * mp.log(mu + (1 if nu < 1 or mu < 1 else 0.5))
    for _ in range(500):
        terms = outwards(lambda n, t=theta: t * n - nu * _log_gamma(n + 1), mu + 1, 0, mp.sqrt(mu / nu))
        total = mp.fsum(terms.values())
        gap = mp.fsum((n - mu) * term for n, term in terms.items()) / total
        variance = mp.fsum((n - mu - gap) ** 2 * term for n, term in terms.items()) / total
        if abs(gap) < 1e-20 * min(variance, mp.sqrt(variance)):  # the next step is within its square
            step = -gap / variance
            return theta + step, total * mp.exp(step * (mu + gap / 2))
        theta -= max(min(gap / variance, 1), -1) if nu > 1 else mp.log1p(gap / mu) * (mu + gap) / variance
    raise ArithmeticError


def _com_poisson(y, p):
    theta, total = com_poisson(p["mu"], p["nu"])
    return mp.exp(theta * y) / mp.factorial(y) ** p["nu"] / total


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
    "loglogistic": lambda y, p: p["shape"] / y * mp.fprod(_loglogistic_tails(y, p)),
    "proportional_hazards": lambda y, p: _spline_hazard(y, p)[0] * mp.exp(-_spline_hazard(y, p)[1]),
    "beta": _beta,
    "bernoulli": lambda y, p: p["mu"] if y else p["1 - mu"],
    "binomial": lambda y, p: mp.binomial(p["trials"], y) * p["mu"] ** y * p["1 - mu"] ** (p["trials"] - y),
    "beta_binomial": _beta_binomial,
    "poisson": lambda y, p: p["mu"] ** y * mp.exp(-p["mu"]) / mp.factorial(y),
    "negative_binomial": _negative_binomial,
    "negative_binomial_1": lambda y, p: _negative_binomial(y, p | {"m": p["m"] * p["mu"]}),
    "com_poisson": _com_poisson,
    "tweedie": lambda y, p: mp.fsum(claims(y, p).values()),
    "ordered_beta": _ordered_beta,
    "multinomial": _multinomial,
    "ordinal": _ordinal,
    "categorical": _categorical,
}


def _gamma_tails(a, x):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, regularized=True)


def _beta_tails(a, b, x, rest):
    return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, rest, regularized=True)


def _inverse_gaussian_tails(y, p):
    root, ratio = mp.sqrt(p["lam"] / y), y / p["mu"]
    far = mp.exp(2 * p["lam"] / p["mu"]) * mp.ncdf(-root * (ratio + 1))
    return mp.ncdf(root * (ratio - 1)) + far, mp.ncdf(root * (1 - ratio)) - far


_TAILS = {
    "gaussian": lambda y, p: INVERSES["probit"]((y - p["mu"]) / p["sigma"]),
    "lognormal": lambda y, p: INVERSES["probit"](mp.log(y / p["mu"]) / p["sigma"]),
    "weibull": lambda y, p: (-mp.expm1(-_weibull_hazard(y, p)), mp.exp(-_weibull_hazard(y, p))),
}
_TAILS |= {
    "exponential": _TAILS["weibull"],
    "loglogistic": _loglogistic_tails,
    "proportional_hazards": lambda y, p: (-mp.expm1(-_spline_hazard(y, p)[1]), mp.exp(-_spline_hazard(y, p)[1])),
    "student_t": lambda y, p: _both(lambda z: student_cdf(p["nu"], z))((y - p["mu"]) / p["sigma"]),
    "gamma": lambda y, p: _gamma_tails(p["shape"], y * p["shape"] / p["mu"]),
    "beta": lambda y, p: _beta_tails(p["mu"] * p["phi"], p["1 - mu"] * p["phi"], y, 1 - y),
    "inverse_gaussian": _inverse_gaussian_tails,
    "negative_binomial_1": lambda y, p: _TAILS["negative_binomial"](y, p | {"m": p["m"] * p["mu"]}),
    "poisson": lambda y, p: _gamma_tails(y + 1, p["mu"])[::-1],
    "negative_binomial": lambda y, p: _beta_tails(p["m"], y + 1, *(v / (p["m"] + p["mu"]) for v in (p["m"], p["mu"]))),
}


def _truncated_density(base, y, p):
    if counts := base.partition("zero_inflated_")[2]:
        mass = density(counts, y, p) / _truncated_density(counts, y, p)
        return density(base, y, p) / (p["pi"] * mass + (p["lb"] <= 0) * p["1 - pi"])
    low = p["lb"] - base.startswith(("poisson", "negative_binomial"))
    lower = _TAILS[base](low, p) if low > -mp.inf else (0, 1)
    return density(base, y, p) / _between(lower, _TAILS[base](p["ub"], p) if p["ub"] < mp.inf else (1, 0))


def density(name, y, p):
    if n := p.get("precision"):
        rest = {key: value for key, value in p.items() if key != "precision"}
        changes = {"sigma": 1 / mp.sqrt(n), "shape": n, "lam": n, "phi": 1 / n}
        return density(name, y, {key: v * changes[key] if key in changes else v for key, v in rest.items()})
    if name.startswith("se_"):
        base = name.removeprefix("se_").removeprefix("sigma_")
        return density(base, y, p | {"sigma": mp.hypot(p["se"], p.get("sigma", 0))})
    if name.startswith("zero_inflated_") and (base := name.removeprefix("zero_inflated_")):
        return p["pi"] * density(base, y, p) + (y == 0) * p["1 - pi"]
    if base := name.partition("zero_truncated_")[2]:
        return density(base, y, p) / (1 - density(base, mp.mpf(0), p))
    if base := name.partition("truncated_")[2]:
        return _truncated_density(base, y, p)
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
        p = {
            "link": family.link,
            **unwrapped(family).settings,
            **{name: mp.mpf(float(value)) for name, value in row.items()},
        }
        for parameter, eta in zip(family.parameters, etas, strict=True):
            p[parameter.name], p[f"1 - {parameter.name}"] = INVERSES[parameter.link.name](eta)
        return mp.log(density(family.name, p["y"], p))

    etas, step = [mp.mpf(float(eta)) for eta in etas], mp.mpf(10) ** -25
    found = [log_density(etas)]
    for k in range(len(etas)):
        up, down = (log_density([*etas[:k], etas[k] + h, *etas[k + 1 :]]) for h in (step, -step))
        found.append((up - down) / (2 * step))
    return [float(value) for value in found]
