"""A specification as JSON and arrays. Every prior is written out, so later defaults cannot change a saved fit."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import xarray as xr

from pmglm.design import Design, Schema
from pmglm.design.partitioned.whole import Totals, Whole
from pmglm.errors import PmglmError
from pmglm.families import Family, registry
from pmglm.formula.distribution import Distribution
from pmglm.links import Link, link_of
from pmglm.priors import LKJ, Dirichlet, Fixed, JointPrior, Prior
from pmglm.spec import Part, Spec
from pmglm.spec.build import specify_design
from pmglm.spec.default_normal import Joint
from pmglm.storage import columns
from pmglm.terms.registry import SHRINKAGES

_PROBES = np.array([0.001, 0.05, 0.3, 0.5, 0.7, 0.95, 0.999])
_PLAIN: tuple[type, ...] = (Fixed, LKJ, Dirichlet, *SHRINKAGES)
_BY_FIELDS = {kind.__name__: kind for kind in _PLAIN}

_TALLIED = ("x", "frequencies", "spread")  # the fields of a condensed `Distribution`


def encode(spec: Spec) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    """The JSON data, and the groups that hold the table."""
    design, family = spec.design, spec.family
    name = registry.unwrapped(family).name
    built_in = name in registry.FAMILIES and type(family).__module__.startswith(f"{registry.__package__}.")
    description = {
        "schema": design.schema.to_dict(),
        "missing_counts": dict(design.missing_counts),
        "family": {"name": name, "link": str(family.link), "built_in": built_in, **_own_link(family.link)},
        "family_settings": dict(registry.unwrapped(family).settings),
        "priors": {key: _plain(prior) for key, prior in spec.priors.items()},
        "at_means": [part.name for part in spec.every_part if part.intercept and part.intercept.prior_at_means],
        "chosen": list(spec.chosen),
        "borrowed": list(spec.borrowed),
        "joint": {part.name: list(part.joint.columns) for part in spec.every_part if part.joint},
        "learnt_by_priors": dict(spec.learnt),
        "matrices": {name: list(relation.labels) for name, relation in design.schema.plan.relations.items()},
    }
    groups = {
        "table": columns.encode_columns(design.table, design.schema),
        "index": columns.encode_index(design.matrices.index),
        "dropped": columns.encode_index(design.dropped),
        "matrices": columns.encode_relations(design.schema.plan.relations),
        "joint": xr.Dataset(
            {
                f"part_{k}": (f"cell_{k}", part.joint.mixing.ravel())
                for k, part in enumerate(spec.every_part)
                if part.joint
            }
        ),
    }
    if whole := design.whole:
        totals = asdict(spec.totals) | {"levels": {text: n.tolist() for text, n in spec.totals.levels.items()}}
        counts = {"rows": whole.rows, "dropped": whole.dropped, "count": whole.count}
        description["whole"] = {**counts, "totals": totals, "responses": list(whole.responses)}
        groups["whole"] = xr.Dataset({"keys": ("row", whole.keys), "copies": ("row", whole.copies)})
        for key, each in whole.responses.items():
            arrays = zip(_TALLIED, (*each.tabulated, each.distinct), strict=True)
            groups["whole"].update({f"{key}_{name}": (f"{key}_{name}_place", values) for name, values in arrays})
    return description, groups


def _whole(saved: Mapping[str, Any], group: xr.Dataset) -> Whole:
    totals = saved["totals"] | {"levels": {text: np.array(n) for text, n in saved["totals"]["levels"].items()}}
    arrays = {key: [group[f"{key}_{name}"].values for name in _TALLIED] for key in saved["responses"]}
    responses = {key: Distribution(x, counts, spread=spread) for key, (x, counts, spread) in arrays.items()}
    restored = {**saved, "totals": Totals(**totals), "responses": responses}
    return Whole(group["keys"].values, group["copies"].values, **restored)


def decode(description: Mapping[str, Any], tree: xr.DataTree, family: Family | None, link: Any) -> Spec:
    """The inverse of `encode`. A family or a link that is not built in has to be given."""
    saved = description["family"]
    if family is None and not saved["built_in"]:
        raise PmglmError(
            f"This fit has a family of your own, {saved['name']!r}, and a file holds no code. "
            "Define the family again, and pass it: pmglm.load(path, family=...)."
        )
    if link is None and "link_quantiles" in saved:
        raise PmglmError(
            f"This fit has a link of your own, {saved['link']}, and a file holds no code. "
            "Define the distribution again, and pass it: pmglm.load(path, link=...)."
        )
    family = registry.resolve(saved["name"] if family is None else family, saved["link"] if link is None else link)
    if not _same_link(saved, family.link):
        raise PmglmError(f"This fit has the link {saved['link']}, and the one that was given differs from it.")
    if family.name != saved["name"]:
        raise PmglmError(f"This fit has the {saved['name']} family, not {family.name}.")
    family = replace(family, **description.get("family_settings", {}))
    labels = description.get("matrices")
    relations = columns.decode_relations(tree["matrices"].to_dataset(), labels) if labels else {}
    schema = Schema.from_dict(description["schema"], relations)
    table = columns.decode_columns(tree["table"].to_dataset(), schema, columns.decode_index(tree["index"].to_dataset()))
    dropped = columns.decode_index(tree["dropped"].to_dataset())
    whole = _whole(description["whole"], tree["whole"].to_dataset()) if "whole" in description else None
    design = Design.restored(schema, table, dropped, description["missing_counts"], whole)
    priors = {key: _prior(**prior) for key, prior in description["priors"].items()}
    spec = specify_design(design, family, priors, description["learnt_by_priors"])

    def as_saved(part: Part) -> Part:
        k = spec.every_part.index(part)
        if mixed := tuple(description["joint"].get(part.name, ())):
            centre = np.array([priors[part.labels[j]].values["mu"] for j in mixed])
            mixing = tree["joint"].dataset[f"part_{k}"].values.reshape(len(mixed), len(mixed))
            part = replace(part, joint=Joint(mixed, centre, mixing))
        if part.intercept:
            part = replace(part, intercept=replace(part.intercept, prior_at_means=part.name in description["at_means"]))
        return part

    spec = spec.with_parts(as_saved)
    chosen = description["chosen"]
    if chosen is None:  # the user's priors cannot be told from the defaults, but for those that applied at the means
        chosen = priors.keys() - {
            part.labels[0] for part in spec.parts if part.intercept and part.intercept.prior_at_means
        }
    borrowed = tuple(description.get("borrowed", ()))
    return replace(spec, chosen={k: p for k, p in priors.items() if k in chosen}, borrowed=borrowed)


def migrated(description: dict[str, Any]) -> dict[str, Any]:
    """The description of any format, as the newest has it."""
    if description["format"] < 2:  # every prior was independent, and a group term's were on its effects as reported
        description = {**description, "chosen": None, "joint": {}, "learnt_by_priors": {}}
    return description


def _own_link(link: str | Link) -> dict[str, list[float]]:
    """For a link of the user's own, some quantiles by which to know it again."""
    return {"link_quantiles": link.forward(_PROBES).tolist()} if isinstance(link, Link) else {}


def _same_link(saved: Mapping[str, Any], link: str | Link) -> bool:
    if "link_quantiles" not in saved:
        return bool(link == saved["link"])
    return np.allclose(
        link_of(link).forward(_PROBES), quantiles := saved["link_quantiles"], 0, 1e-5 * np.ptp(quantiles)
    )


def _plain(prior: Prior | JointPrior | Fixed) -> dict[str, Any]:
    if isinstance(prior, Prior):
        return {"name": prior.name, "arguments": dict(prior.arguments)}
    return {"name": type(prior).__name__, "arguments": asdict(prior)}


def _prior(name: str, arguments: Mapping[str, Any]) -> Any:
    return _BY_FIELDS[name](**arguments) if name in _BY_FIELDS else Prior(name, **arguments)
