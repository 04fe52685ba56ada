"""Writing and reading the file as a whole."""

import io
import json
import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pmglm.errors import PmglmError
from pmglm.families import Family
from pmglm.inference.diagnosis.mixing import Mixing
from pmglm.inference.diagnosis.report import Diagnosis, Run, free_draws
from pmglm.inference.sampling.options import Options
from pmglm.posterior.draws import tensor_key
from pmglm.spec import Spec
from pmglm.storage import specs

FORMAT = 2
_MIXING = ("ess_bulk", "ess_tail", "r_hat")


def write(path: str | os.PathLike[str], tree: xr.DataTree, spec: Spec, run: Run, options: Options) -> None:
    """Write the ArviZ tree and all else beside it. Any file already there stays whole until the new one is."""
    _write(path, _groups(tree, spec, run, options))


def write_pooled(path: str | os.PathLike[str], fits: Sequence[tuple[xr.DataTree, Spec, Run, Options]]) -> None:
    """Write each fit as `write` would, in a group of its own."""
    header = {"format": FORMAT, "version": version("pmglm"), "imputations": len(fits)}
    groups = {f"imputation_{k}/{name}": group for k, fit in enumerate(fits) for name, group in _groups(*fit).items()}
    _write(path, {"": xr.Dataset(attrs={"pmglm": json.dumps(header)}), **groups})


def _groups(tree: xr.DataTree, spec: Spec, run: Run, options: Options) -> dict[str, xr.Dataset]:
    """By path, where that of the root is empty."""
    description, groups = specs.encode(spec)
    diagnosis = {key: getattr(run.diagnosis, key) for key in ("divergences", "method", "remarks")}
    header = {"format": FORMAT, "version": version("pmglm"), **description}
    header |= {"options": asdict(replace(options, pymc={})), "diagnosis": diagnosis, "latents": list(run.latents)}
    judged = run.diagnosis.mixing.judged
    statistics = dict(zip(_MIXING, run.diagnosis.mixing.of(judged), strict=True)) | {"judged": judged}
    groups["diagnosis"] = xr.Dataset({name: ("element", values) for name, values in statistics.items()})
    if spec.tensors:
        draws = (run.values[tensor_key(name)] for name in spec.tensors)
        groups["tensors"] = xr.Dataset({f"tensor_{k}": (("chain", "draw", "element"), x) for k, x in enumerate(draws)})
    groups |= {name: node.to_dataset() for name, node in tree.children.items()}
    return {"": xr.Dataset(attrs={"pmglm": json.dumps(header)}), **groups}


def _write(path: str | os.PathLike[str], groups: Mapping[str, xr.Dataset]) -> None:
    whole = xr.DataTree.from_dict({f"/{name}": group for name, group in groups.items()})
    checked = {
        node.path: {name: {"fletcher32": True} for name, variable in node.data_vars.items() if variable.size}
        for node in whole.subtree
    }
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise PmglmError(f"Cannot save to {str(path)!r}: give a file's name, in a folder that exists.")
    # HDF5 crashes the process when a write fails, so it writes to memory and Python writes to the disk.
    _replace(target, whole.to_netcdf(engine="h5netcdf", encoding=checked))


def _replace(target: Path, content: memoryview) -> None:
    temporary = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary.open("wb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            temporary.replace(target)
        except PermissionError as error:
            raise PmglmError(
                f"Cannot replace {str(target)!r}: another program holds it open, or it is protected. "
                "Close it there, or save under another name. The old file is unchanged."
            ) from error
    except OSError as error:
        error.filename = str(target)
        raise
    finally:
        with suppress(OSError):  # it is gone, unless something failed
            temporary.chmod(0o600)  # Windows removes no file that is read-only
            temporary.unlink()


def read(path: str | os.PathLike[str], family: Family | None, link: Any = None) -> list[tuple[Spec, Run, Options]]:
    """The one fit that `write` was given, or the several of `write_pooled`."""
    name = repr(str(path))
    content = io.BytesIO(Path(path).expanduser().read_bytes())  # what the system refuses raises its usual error
    try:
        tree = xr.load_datatree(content, engine="h5netcdf")
    except (OSError, LookupError, ValueError, RuntimeError, OverflowError) as error:  # as HDF5 reports damage
        raise PmglmError(
            f"{name} is not a whole netCDF file: it is cut short, damaged, or of another kind ({error})."
        ) from error
    if "pmglm" not in tree.attrs:
        raise PmglmError(f"{name} was not written by fit.save(). If it is ArviZ's, open it with arviz.from_netcdf.")
    try:
        header = json.loads(tree.attrs["pmglm"])
        if header["format"] > FORMAT:
            raise PmglmError(
                f"{name} was saved by pmglm {header['version']} in format {header['format']}, and this version "
                f"reads up to format {FORMAT}. Upgrade pmglm."
            )
        pooled = [tree.children[f"imputation_{k}"] for k in range(header.get("imputations", 0))]
        return [_fit(node, family, link) for node in pooled or [tree]]
    except PmglmError:
        raise
    except (LookupError, ValueError) as error:
        raise PmglmError(f"{name} is damaged: its contents do not fit together ({error!r}).") from error
    except (TypeError, AttributeError) as error:
        raise PmglmError(
            f"{name} cannot be read ({error!r}). Either it was altered, or a library is older than pmglm "
            "requires, which `pip check` shows."
        ) from error


def _fit(tree: xr.DataTree, family: Family | None, link: Any) -> tuple[Spec, Run, Options]:
    header = json.loads(tree.attrs["pmglm"])
    spec = specs.decode(specs.migrated(header), tree, family, link)
    return spec, _run(spec, header, tree), Options(**header["options"])


def _run(spec: Spec, header: dict[str, Any], tree: xr.DataTree) -> Run:
    posterior, mixing, saved = (
        tree.children["posterior"].dataset,
        tree.children["diagnosis"].dataset,
        header["diagnosis"],
    )
    for variable in spec.variables:
        if variable.dim and tuple(posterior[variable.dim].values) != variable.coords:
            raise ValueError(f"the coordinates of {variable.name} are not those of the formula")
    labels, values = spec.free_labels, {v.name: posterior[v.name].values for v in spec.variables}
    judged = mixing["judged"].values if "judged" in mixing else np.arange(len(labels))
    table = np.array([mixing[name].values.reshape(len(judged)) for name in _MIXING])
    statistics = Mixing(free_draws(spec, values), judged, table)
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    tensors = {tensor_key(name): tree["tensors"].dataset[f"tensor_{k}"].values for k, name in enumerate(spec.tensors)}
    return Run(
        values | tensors,
        {str(name): values.values for name, values in tree["sample_stats"].data_vars.items()},
        Diagnosis(labels, statistics, saved["divergences"], *shape, saved["method"], tuple(saved["remarks"])),
        {name: posterior[name].values for name in header["latents"]},
    )
