"""The model: a formula, a table and a family."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from pmglm.design.partitioned.passes import is_partitioned
from pmglm.design.partitioned.whole import refusal
from pmglm.design.plan import still_named
from pmglm.display import Displayed, Report, model_report
from pmglm.errors import PmglmError, PmglmWarning, did_you_mean, listing
from pmglm.families import Family, registry
from pmglm.fit import Fit
from pmglm.fit.partitioned import fit_of
from pmglm.formula.table import Table, snapshot_of
from pmglm.inference.modes.graph_start import near_mode
from pmglm.inference.sampling.choice import sample
from pmglm.inference.sampling.options import Options, as_seed, whole
from pmglm.inference.tall.sampler import confirmed
from pmglm.mle import MLE
from pmglm.numerics import ops
from pmglm.posterior import influence, trees
from pmglm.posterior.draws import Posterior
from pmglm.posterior.enlarging import sample_enlarging, sized_for_graph, sized_for_prior
from pmglm.posterior.latents import sampled
from pmglm.posterior.partitioned.sample import described, uniform
from pmglm.posterior.prior_draws import prior_draws
from pmglm.priors import Fixed
from pmglm.spec import Spec, specify
from pmglm.summaries import NOTE

if TYPE_CHECKING:
    import pymc as pm

_PRIOR_ROWS = 10_000  # of a partitioned table


class Model(Displayed):
    """A Bayesian generalized linear model. It is immutable, and keeps its own copy of the columns it uses.

    Parameters
    ----------
    formula
        As in `"y ~ x + C(k) + offset(log(t)) + (1 | g)"` or `"prop(cases, n) ~ x"`.
    data
        A pandas or Polars table, or a dict of columns. A Dask DataFrame is fitted without being gathered.
    family
        A name such as `"poisson"`, or an object from `pmglm.families`.
    link
        The link of the family's main parameter; by default the family's usual one. For a probability or ordered
        categories it may be any continuous distribution, as in `scipy.stats.laplace()`, whose CDF is the inverse link.
    formulas
        A formula for any other parameter, as in `{"pi": "~ x"}`, or for the true value of an `mi()` or `me()` term.
    priors
        A `Prior` by label, by term, or for all other `"coefficients"`. It applies to the coefficient as
        reported. A number fixes the parameter. Print the model to see the defaults.
    weights
        A column of frequency weights: a row of weight 3 is three identical rows.
    precision
        A column that divides each row's variance, as for a mean of that many observations. These are the `weights`
        of R's `lm`, and of its Gaussian and gamma `glm`.
    matrices
        The DataFrames that terms name, as in `{"A": kinship}` for `(1 | gr(g, cov=A))`. They are matched to levels
        by label. The neighbours of `car(area, W)` may also be a sparse frame, or a table of pairs.
    latent
        `"marginal"` integrates latent variables out and recovers them afterwards; `"explicit"` samples
        them with the parameters. Both give the same joint posterior.
    missing
        `"raise"`, or `"drop"` to leave out the rows where a column in use is missing.

    Examples
    --------
    The examples of the methods use this model of heart disease and snoring.

    >>> import pmglm
    >>> snoring = pmglm.datasets.snoring()
    >>> model = pmglm.Model("prop(cases, n) ~ snoring", snoring, family="binomial")
    >>> model
    """

    def __init__(
        self,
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
    ) -> None:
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
        if symbolic := [key for key, p in (priors or {}).items() if ops.is_tensor(p) or getattr(p, "symbolic", False)]:
            raise PmglmError(
                f"The prior for {listing(symbolic)} uses a PyMC variable, which works only inside that variable's "
                "own model. There, call pmglm.regression(...)."
            )
        self._spec = spec
        self._arguments = {
            "formula": formula,
            "data": _snapshot(data),
            "family": family,
            "link": link,
            "formulas": dict(formulas or {}),
            "priors": dict(priors or {}),
            "weights": weights,
            "precision": precision,
            "matrices": dict(spec.design.schema.plan.relations),
            "latent": latent,
            "missing": missing,
        }

    @classmethod
    def _of(cls, spec: Spec, explicit: bool) -> "Model | None":
        """The model of this specification, on the rows and columns that it uses. None if it rests on a user's graph."""
        if spec.tensors or spec.borrowed:
            return None
        model, schema, whole = cls.__new__(cls), spec.design.schema, spec.design.whole
        model._spec, model._arguments = (
            spec,
            {
                "formula": schema.formula,
                "data": (whole.source and whole.source.frame) if whole else spec.design.table,
                "family": registry.unwrapped(spec.family),
                "link": None,
                "formulas": dict(schema.formulas),
                "priors": dict(spec.chosen),
                "weights": schema.weights,
                "precision": schema.precision,
                "matrices": dict(schema.plan.relations),
                "latent": "explicit" if explicit else "marginal",
                "missing": "drop" if spec.design.missing_counts else "raise",
            },
        )
        return model._with(spec)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._spec.design.whole:
            return
        source = Table(self._arguments["data"])  # a pickled design leaves it out
        for name in state.keys() & {"_spec", "_graph_spec"}:
            setattr(self, name, replace(state[name], design=replace(state[name].design, source=source)))

    @cached_property
    def _graph_spec(self) -> Spec:
        """The specification of `to_pymc()`. For a fit's model, it is the fit's."""
        self._require_in_memory("A PyMC graph")
        return sized_for_graph(self._spec)

    def _require_in_memory(self, what: str) -> None:
        if self._spec.design.whole:
            raise refusal(what)

    @property
    def formula(self) -> str:
        """The main formula.

        Examples
        --------
        >>> model.formula
        """
        return self._spec.design.schema.formula

    @property
    def family(self) -> Family:
        """The family object, with its link.

        Examples
        --------
        >>> model.family.name, model.family.link
        """
        return self._spec.family

    @property
    def priors(self) -> dict[str, Any]:
        """Every prior by its key, defaults included. A default intercept's is at the predictors' means.

        Examples
        --------
        >>> model.priors
        """
        return {key: prior.value if isinstance(prior, Fixed) else prior for key, prior in self._spec.priors.items()}

    def _report(self) -> Report:
        return model_report(self._spec, self._arguments["latent"] == "explicit")

    def replace(self, **changes: Any) -> "Model":
        """Make a new model with some arguments changed.

        A new family takes its own usual link unless `link` is given too. A matrix that no formula names is left out.

        Parameters
        ----------
        **changes
            Any of the arguments of `Model`.

        Returns
        -------
        Model
            The new model. This one stays as it is.

        Examples
        --------
        >>> model.replace(link="probit").mle().coef
        """
        for key in changes.keys() - self._arguments.keys():
            raise PmglmError(f"A model has no argument {key!r}.{did_you_mean(key, self._arguments)}")
        arguments = {**self._arguments, **({"link": None} if "family" in changes else {}), **changes}
        if arguments["matrices"] and "matrices" not in changes and isinstance(arguments["formulas"], Mapping | None):
            formulas = [arguments["formula"], *(arguments["formulas"] or {}).values()]
            arguments["matrices"] = still_named(arguments["matrices"], formulas)
        if (whole := self._spec.design.whole) and "data" not in changes:
            arguments["data"] = whole.partitions.frame
        return Model(**arguments)

    def fit(
        self,
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        cores: int | None = None,
        target_accept: float | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
        sampler: str | None = None,
        **pymc_options: Any,
    ) -> Fit:
        """Sample the posterior, and diagnose the result.

        With `tune` and `target_accept` left alone, the settings are chosen to suit the posterior, and a run
        with a poor diagnosis is repeated with safer ones. Whatever is still wrong raises a `PmglmWarning`.

        Parameters
        ----------
        draws, chains
            The draws to keep in each chain, and the number of chains.
        tune, target_accept
            NUTS's tuning draws and acceptance rate. Giving either runs plain NUTS once, as asked.
        cores
            By default all of them. The draws do not depend on it.
        random_seed
            Fixes the draws and everything that the fit later simulates.
        progressbar
            Show each chain's progress.
        sampler
            `"fused"` runs pmglm's compiled program, and `"pymc"` runs `pm.sample` on `to_pymc()`. By default the
            first, unless a term has no compiled form.
        **pymc_options
            Further arguments for `pm.sample`, such as `nuts_sampler="pymc"`.

        Returns
        -------
        Fit
            The draws, with their diagnosis and everything that follows from them.

        Examples
        --------
        >>> model.fit(random_seed=1)
        """
        options = Options.checked(
            draws, chains, tune, cores, target_accept, random_seed, progressbar, sampler, **pymc_options
        )
        if explicit := self._arguments["latent"] == "explicit":
            sampled.require_room(self._spec, options)
        full_run = partial(sample, options=options, explicit=explicit and options.sampler == "pymc")
        spec, run = sample_enlarging(confirmed(self._spec, options), options, full_run)
        if explicit and not run.latents:
            run = sampled.completed(spec, run, options.seed)
        said = influence.remarks(Posterior(spec, run.values, options.seed), run.diagnosis, options)
        run = replace(run, diagnosis=replace(run.diagnosis, remarks=(*run.diagnosis.remarks, *said)))
        if problems := run.diagnosis.problems:
            warnings.warn("\n".join(problems), PmglmWarning, stacklevel=2)
        return fit_of(spec, run, options, self._with(spec))

    def _with(self, spec: Spec) -> "Model":
        """The same model with a fit's bases and priors."""
        bases = {"_graph_spec": spec} if any(block.approximate for block in spec.blocks) else {}
        if spec is self._spec and not bases:
            return self
        model = Model.__new__(Model)
        vars(model).update(vars(self), _spec=spec, **bases)
        return model

    def from_idata(self, idata: xr.DataTree, random_seed: Any = None) -> Fit:
        """Make a `Fit` from any sampler's or approximation's draws of the variables of `to_pymc()`.

        The graph may have been changed, and pmglm cannot tell. So the fit summarises a sampled latent variable from
        its draws, and refuses what needs a refit or the priors.

        Parameters
        ----------
        idata
            An ArviZ tree whose `posterior` holds the draws.
        random_seed
            Fixes what the fit later simulates. By default the draws themselves do.

        Returns
        -------
        Fit
            The fit, whose draws have been diagnosed.

        Examples
        --------
        >>> import pymc as pm
        >>> idata = pm.sample(model=model.to_pymc(), chains=4, random_seed=1, progressbar=False)
        >>> model.from_idata(idata).summary()
        """
        import pymc as pm

        from pmglm.fit.importing import imported
        from pmglm.graph import add_regression

        spec = self._graph_spec
        with pm.Model(model=None) as graph:
            part = add_regression(spec, explicit=self._arguments["latent"] == "explicit")
        return Fit(spec, *imported(spec, graph, part, idata, random_seed), self._with(spec))

    def mle(self) -> MLE:
        """Fit the model by maximum likelihood, which ignores the priors.

        Returns
        -------
        MLE
            The estimates, with their standard errors and the deviance.

        Examples
        --------
        >>> model.mle()
        """
        self._require_in_memory("mle()")
        return MLE(self._spec)

    def to_pymc(self) -> "pm.Model":
        """Make an ordinary PyMC model of the same posterior.

        Returns
        -------
        pymc.Model
            The model, with the latent variables in it if they are explicit.

        Examples
        --------
        >>> model.to_pymc().free_RVs
        """
        from pmglm.graph import to_pymc

        return to_pymc(self._graph_spec, self._arguments["latent"] == "explicit", near_mode(self._graph_spec))

    def prior_predictive(self, draws: int = 500, random_seed: Any = None) -> xr.DataTree:
        """Draw parameters from their priors, and responses from those parameters.

        Of a partitioned table it takes about 10,000 rows at random, as the tree's `attrs["note"]` says.

        Parameters
        ----------
        draws
            How many draws to make.
        random_seed
            Fixes the draws.

        Returns
        -------
        DataTree
            An ArviZ tree with the groups `prior`, `prior_predictive` and `observed_data`.

        Examples
        --------
        >>> tree = model.prior_predictive(random_seed=1)
        >>> tree.prior_predictive.to_dataset().median(["chain", "draw"]).to_pandas()
        """
        prior = prior_draws(sized_for_prior(self._spec), whole("draws", draws), as_seed(random_seed))
        if self._spec.design.whole:
            prior = replace(prior, spec=uniform(prior.spec, _PRIOR_ROWS))
        groups = {"prior": trees.parameters(prior), "prior_predictive": trees.replicates(prior)}
        tree = xr.DataTree.from_dict({**groups, "observed_data": trees.observed(prior.spec)})
        if self._spec.design.whole:
            tree.attrs[NOTE] = f"The responses are those of {described(prior.spec, self._spec)}."
        return tree


def _snapshot(data: Any) -> Any:
    """The whole table as it is now, for `replace`."""
    if isinstance(data, pd.DataFrame):
        return snapshot_of(data)
    return data.copy() if is_partitioned(data) else copy.deepcopy(data)
