"""Write reference.md from the docstrings: `uv run python docs/make_reference.py`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import pmglm
from pmglm.inference.diagnosis.report import Diagnosis
from pmglm.mle import MLE

PAGE = Path(__file__).with_name("reference.md")


def signature(name, item):
    if not callable(item):
        return name
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values() if p.name != "self"
    ]
    return name + str(inspect.Signature(parameters))


def markdown(item):
    """The docstring, with NumPy-style sections as lists."""
    text, *sections = re.split(r"\n(\w+)\n-{4,}\n", inspect.cleandoc(item.__doc__ or ""))
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = re.sub(r"^(\S.*)\n {4}", r"- `\1`: ", body, flags=re.MULTILINE)
        text += f"\n{title}:\n\n{entries.replace('\n    ', '\n  ')}"
    return text.strip()


def entry(name, item, level="###"):
    return f"{level} `{signature(name, item)}`\n\n{markdown(item)}"


def members(prefix, owner):
    for name, item in inspect.getmembers_static(owner):
        if name[0] != "_" and (inspect.isfunction(item) or isinstance(item, property | cached_property)):
            yield entry(f"{prefix}.{name}", item)


def page():
    parts = ["# API reference", "Made from the docstrings by `docs/make_reference.py`."]
    parts += [entry("pmglm.Model", pmglm.Model, "##"), *members("model", pmglm.Model)]
    parts += [f"## `pmglm.Fit`\n\n{markdown(pmglm.Fit)}", *members("fit", pmglm.Fit)]
    parts += [f"## The result of `model.mle()`\n\n{markdown(MLE)}", *members("mle", MLE)]
    parts += [f"## `fit.diagnosis`\n\n{markdown(Diagnosis)}", "## Functions and priors"]
    for name in ("compare", "lrt", "pool", "load", "regression", "Prior", "Horseshoe", "R2D2", "LKJ", "Dirichlet"):
        parts.append(entry(f"pmglm.{name}", getattr(pmglm, name)))
    parts += [
        "## Errors",
        *(f"### `pmglm.{e.__name__}`\n\n{markdown(e)}" for e in (pmglm.PmglmError, pmglm.PmglmWarning)),
    ]
    parts.append("## `pmglm.datasets`")
    for name, item in inspect.getmembers(pmglm.datasets, inspect.isfunction):
        parts += [entry(name, item)] * (item.__module__ == pmglm.datasets.__name__ and name[0] != "_")
    parts += ["## `pmglm.families`", markdown(pmglm.families)]
    parts += [f"### `{name}`\n\n{markdown(getattr(pmglm.families, name))}" for name in pmglm.families.__all__]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
