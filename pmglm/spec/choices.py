"""The user's `priors=`, looked up by key."""

from collections.abc import Mapping
from typing import Any

from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.links import REAL, Interval, intersect
from pmglm.numerics import ops
from pmglm.priors import LKJ, Horseshoe, Prior
from pmglm.spec.anchoring import Anchoring

EVERY_COEFFICIENT = "coefficients"


class Choices:
    """Hands out the user's priors and remembers each key that was asked for, to name the valid ones."""

    def __init__(self, priors: Mapping[str, Any] | None, places: Mapping[str, Anchoring] | None = None) -> None:
        """`places` are a saved fit's: where the priors of a group term apply, by the key of its first sd."""
        self.places = places or {}
        if not isinstance(priors, Mapping | None):
            raise PmglmError("priors= must be a dict, as in priors={'x': pmglm.Prior('Normal', mu=0, sigma=1)}.")
        self._given = dict(priors or {})
        self._valid: dict[str, None] = {}
        self.chosen: dict[str, Any] = {}  # the priors that were found, by the first key that was asked for
        for key, prior in self._given.items():
            if not isinstance(prior, Prior | Horseshoe | LKJ) and not ops.is_tensor(prior):
                raise PmglmError(
                    f"The prior for {key!r} must be a pmglm.Prior, as in pmglm.Prior('Normal', mu=0, sigma=1), "
                    f"not {prior!r}."
                )

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def find(self, *keys: str, also: type | None = None, domain: Interval = REAL) -> Any:
        """The prior under the first of these keys that has one, or None. `also` is a joint prior that suits."""
        self._valid.update(dict.fromkeys(keys))
        for key in keys:
            prior = self._given.get(key)
            if isinstance(prior, Horseshoe) and key == EVERY_COEFFICIENT and also is not Horseshoe:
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


def _check(key: str, prior: Any, also: type | None, domain: Interval) -> None:
    if also is LKJ and not isinstance(prior, LKJ):
        raise PmglmError(f"The prior for {key!r} must be a pmglm.LKJ, not {prior!r}.")
    if isinstance(prior, Horseshoe | LKJ) and type(prior) is not also:
        suits = "slopes" if isinstance(prior, Horseshoe) else "the correlations of a group term, as 'cor(g)'"
        raise PmglmError(f"{type(prior).__name__} is a prior for {suits}, not for {key!r}. Use a pmglm.Prior.")
    if isinstance(prior, Prior):
        low, high = intersect(prior.support, domain)
        if low >= high:
            raise PmglmError(f"{key!r} lies in {domain}, where its prior {prior!r} has no mass. Choose another.")
