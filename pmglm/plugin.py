"""A regression inside the user's own PyMC model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pmglm.design.partitioned.passes import is_partitioned
from pmglm.design.partitioned.whole import refusal
from pmglm.errors import PmglmError, listing
from pmglm.families import Family
from pmglm.formula.drawn import cells
from pmglm.inference.modes.graph_start import near_mode
from pmglm.numerics import ops
from pmglm.posterior.enlarging import sized_for_graph
from pmglm.priors import Prior
from pmglm.spec import Spec, specify

if TYPE_CHECKING:
    import pymc as pm

    from pmglm.embedded import Embedded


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
    precision: str | None = None,
    matrices: Mapping[str, Any] | None = None,
    latent: str = "marginal",
    missing: str = "raise",
) -> "Embedded":
    """Add a regression to the `pm.Model` whose `with` block this is called in, and return its tensors.

    The arguments after `name` are those of `pmglm.Model`, and three of them can do more here.

    Parameters
    ----------
    name
        Goes before each variable and dimension, as in `"name::beta"`, so that regressions can share a model.
    formula, family, link, formulas, weights, precision, matrices, missing
        As in `Model`.
    data
        In a dict, a column may be a vector of the model's own, such as a predictor that is measured with error. Its
        coefficients need a prior from you.
    priors
        Besides a `Prior`, a value can be one of the model's own variables, which then is that parameter;
        or a `Prior` with such variables as arguments.
    latent
        `"explicit"` makes u, e, z or w a random variable, on which you can hang a further likelihood.

    Returns
    -------
    Embedded
        A record with `eta`, `mean`, `parameters`, `predictors`, `variables`, `latent`, `latents` and `observed`. Its
        `to_fit(idata)` makes a `Fit` of the regression from draws of the whole model.

    Examples
    --------
    Here a second study, an invented one, has measured the same slope.

    >>> import pmglm
    >>> import pymc as pm
    >>> with pm.Model() as joint:
    ...     heart = pmglm.regression("heart", "prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial")
    ...     study = pm.Normal("other_study", heart.variables["beta"][1], 0.05, observed=0.3)
    >>> heart
    """
    import pymc as pm

    from pmglm.embedded import Embedded
    from pmglm.graph import add_regression

    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        raise PmglmError(
            "pmglm.regression adds to a PyMC model, so call it inside `with pm.Model():`. "
            "For a model of its own, use pmglm.Model."
        )
    _check_name(model, name)
    if is_partitioned(data):
        raise refusal("A regression inside a PyMC model", "Use pmglm.Model.")
    data, tensors = _with_cells(data)
    spec = specify(
        formula,
        data,
        family,
        link,
        formulas=formulas,
        priors=priors,
        weights=weights,
        precision=precision,
        matrices=matrices,
        latent=latent,
        missing=missing,
    )
    for key, prior in (priors or {}).items():
        way_out = ", or use pmglm.Prior('Normal', mu=0, sigma=1)"
        _check_belongs(model, f"The prior for {key!r}", _variables(prior), way_out)
    for column in spec.tensors:
        _check_belongs(model, f"The column {column!r}", [tensors[column]])
    _check_shapes(spec)
    spec = sized_for_graph(spec)
    with pm.Model(name):
        added = add_regression(
            spec,
            latent == "explicit",
            near=near_mode(spec),
            columns={column: tensors[column] for column in spec.tensors},
        )
    return Embedded(**vars(added), _spec=spec, _model=model.root)


def _with_cells(data: Any) -> tuple[Any, dict[str, Any]]:
    """The table with cells that stand for its tensors, and those tensors by column."""
    import pytensor.tensor as pt
    from pymc.pytensorf import constant_fold
    from pytensor.graph.basic import Variable

    if not isinstance(data, Mapping):
        return data, {}
    table, tensors = dict(data), {}
    for key, given in data.items():
        if isinstance(given, Variable):
            tensors[str(key)] = tensor = pt.as_tensor(given, allow_xtensor_conversion=True)
            if tensor.ndim != 1:
                raise PmglmError(f"The column {key!r} is a tensor of {tensor.ndim} dimensions. Give it one, the rows.")
            (length,) = constant_fold([tensor.shape[0]], raise_not_constant=False)
            table[key] = cells(str(key), range(int(pt.as_tensor(length).eval(mode="FAST_COMPILE"))))
    return table, tensors


def _check_name(model: "pm.Model", name: str) -> None:
    if not isinstance(name, str) or not name or "/" in name or ":" in name:
        raise PmglmError(f"name must be text without '/' or ':', as in regression('a', 'y ~ x', data), not {name!r}.")
    prefix = f"{model.name_for(name)}::"
    if any(taken.startswith(prefix) for taken in (*model.root.named_vars, *model.coords)):
        raise PmglmError(
            f"The model already has variables or dimensions under the name {name!r}. Choose another name, "
            "or start a new pm.Model."
        )


def _check_belongs(model: "pm.Model", what: str, tensors: list[Any], way_out: str = "") -> None:
    """Refuse what rests on a random variable which the model would never sample."""
    from pymc.logprob.abstract import MeasurableOp
    from pytensor.graph.traversal import ancestors

    known = set(model.root.basic_RVs)
    for item in ancestors(tensors, blockers=known):
        if item.owner and isinstance(item.owner.op, MeasurableOp) and item not in known:
            raise PmglmError(
                f"{what} uses a random variable that is not in this model. "
                f"Make it here with a name, as in pm.Normal('b', 0, 1) and not pm.Normal.dist(0, 1){way_out}."
            )


def _check_shapes(spec: Spec) -> None:
    """Refuse a variable in a prior that has neither one element nor one for each coefficient."""
    uses = [(part.constant, part.labels, part.priors) for part in spec.every_part]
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
