"""A regression inside the user's own PyMC model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pmglm.errors import PmglmError, listing
from pmglm.families import Family
from pmglm.numerics import ops
from pmglm.priors import Prior
from pmglm.spec import Spec, specify

if TYPE_CHECKING:
    import pymc as pm

    from pmglm.graph import Regression


def regression(
    name: str,
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    link: Any = None,
    *,
    formulas: Mapping[str, str] | None = None,
    priors: Mapping[str, Any] | None = None,
    weights: str | None = None,
    latent: str = "marginal",
    missing: str = "raise",
) -> "Regression":
    """Add a regression to the `pm.Model` whose `with` block this is called in, and return its tensors.

    The arguments after `name` are those of `pmglm.Model`, with two differences that matter here.

    Parameters
    ----------
    name
        Goes before each variable and dimension, as in `"name::beta"`, so that regressions can share a model.
    priors
        Besides a `Prior`, a value can be one of the model's own variables, which then is that parameter;
        or a `Prior` with such variables as arguments.
    latent
        `"explicit"` makes u, e, z or w a random variable, on which you can hang a further likelihood.

    Returns
    -------
    A record with `eta`, `mean`, `parameters`, `predictors`, `variables`, `latent`, `latents` and `observed`.
    """
    import pymc as pm

    from pmglm.graph import add_regression

    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        raise PmglmError(
            "pmglm.regression adds to a PyMC model, so call it inside `with pm.Model():`. "
            "For a model of its own, use pmglm.Model."
        )
    _check_name(model, name)
    spec = specify(
        formula, data, family, link, formulas=formulas, priors=priors, weights=weights, latent=latent, missing=missing
    )
    for key, prior in (priors or {}).items():
        _check_belongs(model, key, prior)
    _check_shapes(spec)
    with pm.Model(name):
        return add_regression(spec, latent == "explicit")


def _check_name(model: "pm.Model", name: str) -> None:
    if not isinstance(name, str) or not name or "/" in name or ":" in name:
        raise PmglmError(f"name must be text without '/' or ':', as in regression('a', 'y ~ x', data), not {name!r}.")
    prefix = f"{model.name_for(name)}::"
    if any(taken.startswith(prefix) for taken in (*model.root.named_vars, *model.coords)):
        raise PmglmError(
            f"The model already has variables or dimensions under the name {name!r}. Choose another name, "
            "or start a new pm.Model."
        )


def _check_belongs(model: "pm.Model", key: str, prior: Any) -> None:
    """Refuse a prior that rests on a random variable which the model would never sample."""
    from pymc.logprob.abstract import MeasurableOp
    from pytensor.graph.traversal import ancestors

    known = set(model.root.basic_RVs)
    for item in ancestors(_variables(prior), blockers=known):
        if item.owner and isinstance(item.owner.op, MeasurableOp) and item not in known:
            raise PmglmError(
                f"The prior for {key!r} uses a random variable that is not in this model. "
                "Make it here with a name, as in pm.Normal('b', 0, 1) and not pm.Normal.dist(0, 1), "
                "or use pmglm.Prior('Normal', mu=0, sigma=1)."
            )


def _check_shapes(spec: Spec) -> None:
    """Refuse a variable in a prior that has neither one element nor one for each coefficient."""
    uses = [(part.constant, part.labels, part.priors) for part in spec.parts]
    uses += [(True, h.variable.labels, (h.prior,)) for block in spec.blocks for h in block.hypers]
    for scalar, labels, priors in uses:
        for prior in priors:
            for given in (x for x in _variables(prior) if x.ndim):
                covered = [label for label, other in zip(labels, priors, strict=True) if other is prior]
                if scalar or given.shape.eval(mode="FAST_COMPILE").tolist() != [len(covered)]:
                    vector = "" if scalar else f", which they would share, or a vector of length {len(covered)}"
                    raise PmglmError(f"The variable in the prior of {listing(covered)} must be a scalar{vector}.")


def _variables(prior: Any) -> list[Any]:
    return list(filter(ops.is_tensor, prior.values.values() if isinstance(prior, Prior) else [prior]))
