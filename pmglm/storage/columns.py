"""The columns that a model used, their index and its matrices, as netCDF variables."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow
import xarray as xr
from scipy import sparse

from pmglm.design import Schema
from pmglm.formula import drawn
from pmglm.formula.factors import Known
from pmglm.formula.relations import Relation

_SPARSE_PARTS = ("data", "indices", "indptr")


def encode_columns(table: pd.DataFrame, schema: Schema) -> xr.Dataset:
    """Columns are numbered in the schema's order, since a name may hold anything. Factors and tensors are codes."""
    columns = (pd.Series(drawn.elements(table[n])) if c.tensor else table[n] for n, c in schema.columns.items())
    arrays = (column.cat.codes if column.dtype == "category" else column for column in columns)
    return xr.Dataset({f"column_{k}": ("row", array.to_numpy()) for k, array in enumerate(arrays)})


def decode_columns(group: xr.Dataset, schema: Schema, index: pd.Index) -> pd.DataFrame:
    columns = {}
    for k, (name, column) in enumerate(schema.columns.items()):
        values = group[f"column_{k}"].values
        values = drawn.cells(name, values) if column.tensor else values
        if column.levels and not column.boolean:
            values = pd.Categorical.from_codes(values, column.levels, column.order == "declared")
        columns[name] = values
    return pd.DataFrame(columns, index=index, copy=False)


def encode_relations(relations: Mapping[str, Relation]) -> xr.Dataset:
    """Each matrix's lower triangle, in compressed sparse rows."""
    arrays: dict[str, np.ndarray] = {}
    for k, relation in enumerate(relations.values()):
        arrays |= {f"{part}_{k}": getattr(relation.lower, part) for part in _SPARSE_PARTS}
    return xr.Dataset({name: (f"{name}_element", array) for name, array in arrays.items()})


def decode_relations(group: xr.Dataset, labels: Mapping[str, list[str]]) -> dict[str, Relation]:
    relations = {}
    for k, (name, own) in enumerate(labels.items()):
        lower = sparse.csr_array(tuple(group[f"{part}_{k}"].values for part in _SPARSE_PARTS), (len(own), len(own)))
        lower.check_format()
        relations[name] = Relation(name, Known(own), lower)
    return relations


def encode_index(index: pd.Index) -> xr.Dataset:
    """An Arrow stream, which keeps the dates, zones, categories and levels that netCDF coordinates cannot."""
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    mixed = [k for k, level in enumerate(levels) if level.dtype == object and level.inferred_type.startswith("mixed")]
    for k in mixed:
        levels[k] = pd.Index([json.dumps(label, default=_scalar) for label in levels[k]])
    unnamed = [level.rename(None) for level in levels]
    frame = pd.DataFrame(index=pd.MultiIndex.from_arrays(unnamed) if isinstance(index, pd.MultiIndex) else unnamed[0])
    table, sink = pyarrow.Table.from_pandas(frame.assign(row=np.int8(0))), pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema, options=pyarrow.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    notes = json.dumps({"names": list(index.names), "json_levels": mixed}, default=_scalar)
    return xr.Dataset({"arrow": ("byte", np.frombuffer(sink.getvalue(), dtype=np.uint8))}, attrs={"index": notes})


def decode_index(group: xr.Dataset) -> pd.Index:
    notes = json.loads(group.attrs["index"])
    index = pyarrow.ipc.open_stream(group["arrow"].values.tobytes()).read_pandas().index
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    for k in notes["json_levels"]:
        levels[k] = pd.Index([_hashable(json.loads(text)) for text in levels[k]], dtype=object, tupleize_cols=False)
    return (pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]).set_names(
        _hashable_all(notes["names"])
    )


def _scalar(label: object) -> object:
    return label.item() if isinstance(label, np.number | np.bool_) else str(label)


def _hashable(label: object) -> object:
    return tuple(_hashable_all(label)) if isinstance(label, list) else label


def _hashable_all(labels: list[object]) -> list[object]:
    return [_hashable(label) for label in labels]
