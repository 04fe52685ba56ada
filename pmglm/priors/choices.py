"""The user's `priors=`, looked up by key."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real as Number
from typing import Any

from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.links import REAL, Interval, intersect
from pmglm.numerics import ops
from pmglm.priors.fixed import Fixed
from pmglm.priors.joint import LKJ, Dirichlet, JointPrior
from pmglm.priors.prior import Prior

EVERY_COEFFICIENT = "coefficients"


class Choices:
    """Hands out the user's priors and remembers each key that was asked for, to name the valid ones."""

    def __init__(self, priors: Mapping[str, Any] | None, learnt: Mapping[str, Any] | None = None) -> None:
        self.learnt = dict(learnt or {})
        if not isinstance(priors, Mapping | None):
            raise PmglmError("priors= must be a dict, as in priors={'x': pmglm.Prior('Normal', mu=0, sigma=1)}.")
        self._given = {key: _fixed_if_number(prior) for key, prior in (priors or {}).items()}
        self._valid: dict[str, None] = {}
        self.chosen: dict[str, Any] = {}  # the priors that were found, by the first key that was asked for
        for key, prior in self._given.items():
            if not isinstance(prior, Prior | JointPrior | Fixed) and not ops.is_tensor(prior):
                raise PmglmError(
                    f"The prior for {key!r} must be a pmglm.Prior, as in pmglm.Prior('Normal', mu=0, sigma=1), "
                    f"or one number, which fixes the parameter; not {prior!r}."
                )

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def by_name_only(self) -> "Choices":
        """A view in which the prior for all other coefficients applies to none."""
        view = copy.copy(self)
        view._given = {key: prior for key, prior in self._given.items() if key != EVERY_COEFFICIENT}
        return view

    def fixed(self, *keys: str, domain: Interval = REAL) -> float | None:
        """The value, if what `find` would give is a number."""
        key = next((key for key in keys if key in self._given), "")
        if not isinstance(prior := self._given.get(key), Fixed):
            return None
        _check(key, prior, None, domain)
        return prior.value

    def learn(self, key: str, compute: Callable[[], Any]) -> Any:
        """What `compute` gives, as plain JSON data that is saved with the fit, so that later rules cannot change it."""
        if key not in self.learnt:
            self.learnt[key] = compute()
        return self.learnt[key]

    def find(self, *keys: str, also: type | None = None, domain: Interval = REAL) -> Any:
        """The prior under the first of these keys that has one, or None. `also` is a joint prior that suits."""
        self._valid.update(dict.fromkeys(keys))
        for key in keys:
            prior = self._given.get(key)
            if isinstance(prior, JointPrior) and prior.suits == "slopes" and key == EVERY_COEFFICIENT and also is None:
                continue
            if prior is not None:
                _check(key, prior, also, domain)
                self.chosen[keys[0]] = prior
                return prior
        return None

    def refuse_unknown(self) -> None:
        for key in self._given:
            if key not in self._valid:
                raise PmglmError(
                    f"There is nothing called {key!r} to put a prior on.{did_you_mean(str(key), self._valid)} "
                    f"The valid keys are {listing(self._valid, most=60)}."
                )


def _fixed_if_number(prior: Any) -> Any:
    return Fixed(float(prior)) if isinstance(prior, Number) and not isinstance(prior, bool) else prior


def _check(key: str, prior: Any, also: type | None, domain: Interval) -> None:
    if isinstance(prior, Fixed) and not domain[0] < prior.value < domain[1]:
        at_end = prior.value in domain and domain[0] == 0
        raise PmglmError(
            f"{key!r} cannot be fixed at {prior.value:g}: it lies strictly between {domain[0]:g} and {domain[1]:g}."
            + " At that end the model is a simpler one, so leave out the term or choose the simpler family." * at_end
        )
    if also is LKJ and not isinstance(prior, LKJ | Fixed):
        raise PmglmError(f"The prior for {key!r} must be a pmglm.LKJ or a number, not {prior!r}.")
    if also is Dirichlet and not isinstance(prior, Dirichlet):
        raise PmglmError(f"The prior for {key!r} must be a pmglm.Dirichlet, not {prior!r}.")
    if isinstance(prior, JointPrior) and not (also and isinstance(prior, also)):
        raise PmglmError(f"{type(prior).__name__} is a prior for {prior.suits}, not for {key!r}. Use a pmglm.Prior.")
    if isinstance(prior, Prior):
        low, high = intersect(prior.support, domain)
        if low >= high:
            raise PmglmError(f"{key!r} lies in {domain}, where its prior {prior!r} has no mass. Choose another.")
