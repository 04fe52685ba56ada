"""A library whose internals have changed is refused by name, before it is given any of our machine code."""

import ctypes
import inspect
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
import nutpie
import pytest
from numba.core.codegen import JITCodeLibrary
from numba.core.cpu import CPUContext
from numba.core.funcdesc import FunctionDescriptor
from nutpie import _lib

import pmglm
from pmglm import PmglmError, internals
from pmglm.compiler import machine, native, records, tensors
from pmglm.inference.sampling import nuts

WORD = ctypes.c_int64
FUNCTION = ctypes.CFUNCTYPE(*[WORD] * 6)


@pytest.fixture(autouse=True)
def unchecked():
    internals.require.cache_clear()
    nuts._require_nutpie.cache_clear()


@pytest.fixture
def snoring():
    return pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial")


@pytest.mark.parametrize("library", internals.ASSUMED)
def test_the_installed_library_is_as_assumed(library):
    internals.require(library)


@pytest.mark.parametrize(
    "name", ["numba.core.ccallback.CFunc", "nutpie._lib.ExpandFunc", "pytensor.link.numba.linker.NumbaLinker"]
)
def test_a_name_that_is_gone(monkeypatch, name):
    library = name.partition(".")[0]
    monkeypatch.delattr(name)
    with pytest.raises(PmglmError, match=rf'cannot use {library} \d.*it has no {name}\..*within "{library}[<>]'):
        internals.require(library)


def called_with(maker, place, rearrange):
    """A nutpie whose `maker` calls the C function, which is its argument at this place, with other arguments."""
    real, kept = getattr(_lib, maker), []

    def make(*arguments):
        ours = FUNCTION(arguments[place])
        kept.append(FUNCTION(lambda *words: ours(*rearrange(*words))))
        return real(*arguments[:place], WORD.from_buffer(kept[-1]).value, *arguments[place + 1 :])

    make.__signature__ = inspect.signature(real)
    return _lib, maker, make


def with_options(change):
    real = nutpie.sample
    return nutpie, "sample", lambda model, **options: real(model, **change(options))


def renamed(options):
    return {key.replace("max_step_size", "longest_step"): value for key, value in options.items()}


NUTPIES = {
    "addresses in another order": (_lib, "LogpFunc", lambda user_data_ptr, ptr, keep_alive: None),
    "a further argument": (_lib, "LogpFunc", lambda ptr, user_data_ptr, keep_alive, flags: None),
    "the program first": called_with("LogpFunc", 0, lambda n, x, gradient, logp, data: (data, n, x, gradient, logp)),
    "results swapped": called_with("LogpFunc", 0, lambda n, x, gradient, logp, data: (n, x, logp, gradient, data)),
    "no gradient": called_with("LogpFunc", 0, lambda n, x, gradient, logp, data: (n, x, 0, logp, data)),
    "report swapped": called_with("ExpandFunc", 2, lambda n, m, x, out, data: (n, m, out, x, data)),
    "a setting renamed": with_options(renamed),
    "no warm-up in the trace": with_options(lambda options: options | {"tune": 1}),
    "no points in the trace": with_options(lambda options: options | {"store_unconstrained": False}),
}


@pytest.mark.parametrize("change", NUTPIES)
def test_a_changed_nutpie_is_never_given_the_model(monkeypatch, snoring, change):
    monkeypatch.setattr(*NUTPIES[change])
    monkeypatch.setattr(machine, "report", lambda: pytest.fail("the model was handed over"))
    with pytest.raises(PmglmError, match=r"cannot use nutpie .*sampler='pymc'"):
        snoring.fit(progressbar=False)


def test_the_way_round_a_changed_nutpie_works(monkeypatch, snoring, uncompiled):
    monkeypatch.delattr(_lib, "LogpFunc")
    with pytest.warns(pmglm.PmglmWarning):  # of so short a run
        fit = snoring.fit(20, chains=1, tune=20, sampler="pymc", nuts_sampler="pymc", random_seed=1)
    assert "PyMC" in str(fit)


class Pair(NamedTuple):
    first: int
    second: int


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (JITCodeLibrary, "get_pointer_to_function", lambda self, name: 0, "no address"),
        (FunctionDescriptor, "llvm_cfunc_wrapper_name", property(lambda self: self.mangled_name), "no C wrapper"),
        (CPUContext, "get_abi_sizeof", lambda self, layout: 24, "not one word each"),
    ],
)
def test_a_changed_numba(monkeypatch, tmp_path, owner, name, value, message):
    monkeypatch.setenv("PMGLM_CACHE_DIR", str(tmp_path))
    compile_ = numba.core.ccallback.CFunc._compile_uncached

    def changed_afterwards(self):
        result = compile_(self)
        monkeypatch.setattr(owner, name, value)
        return result

    if owner is CPUContext:
        monkeypatch.setattr(owner, name, value)
    monkeypatch.setattr(numba.core.ccallback.CFunc, "_compile_uncached", changed_afterwards)
    with pytest.raises(PmglmError, match=f"cannot use numba .*{message}"):
        native.native(message, numba.int64(numba.int64), lambda: lambda address: records.read(Pair, address, 0).second)


@pytest.mark.parametrize(
    "vm",
    [
        SimpleNamespace(),
        SimpleNamespace(jit_fn=lambda given: (given,)),
        SimpleNamespace(jit_fn=numba.njit(lambda given: given)),
        SimpleNamespace(jit_fn=numba.njit(lambda given, storage: (given,))),
    ],
)
def test_a_changed_pytensor(monkeypatch, vm):
    monkeypatch.setattr("pymc.pytensorf.compile", lambda *arguments, **options: SimpleNamespace(vm=vm))
    with pytest.raises(PmglmError, match="cannot use pytensor"):
        tensors.tensor_kernel("never stored", lambda inputs, data: -(inputs[0] ** 2), 1, ())


def test_an_inner_graph_that_cannot_be_read_is_never_taken_for_another(monkeypatch):
    import pytensor.tensor as pt
    from pytensor.compile.builders import OpFromGraph

    x = pt.dvector()
    outputs = [OpFromGraph([x], [inner(x)])(x) for inner in (np.exp, np.log)]
    for output in outputs:
        monkeypatch.setattr(output.owner.op, "fgraph", None)
    assert len({tensors.fingerprint([x], [output]) for output in outputs}) == 2
