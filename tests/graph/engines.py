"""The comparison of a model's compiled program with its PyMC graph."""

import numpy as np
import pytensor
import pytest

from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.mode import find_mode


def _normals(block, values):
    """The z of related levels, from their coefficients, which are linear in it."""
    ends, hypers = np.cumsum(block.normals)[:-1], [values[hyper.variable.name] for hyper in block.hypers]
    matrix = np.hstack(block.coefficients(hypers, np.split(np.eye(sum(block.normals)), ends, axis=1)))
    z = np.linalg.lstsq(matrix.T, np.hstack([values[variable.name] for variable in block.variables]))[0]
    return {f"{variable.name}_z": each for variable, each in zip(block.variables, np.split(z, ends), strict=True)}


def coordinates(model, graph):
    """The default route's density, points near its mode, and the map from its coordinates to PyMC's."""
    target = Target(model._spec)
    mode = find_mode(target, 1)
    program, cells = target.program(mode.approximations)
    named = {hyper.variable.name: found for hyper, found in cells.hypers.items()} | dict(cells.variables)
    density = program.finish(np.arange(program.cells))
    free = [t.forward(rv, *rv.owner.inputs) if (t := graph.rvs_to_transforms[rv]) else rv for rv in graph.free_RVs]
    forward = pytensor.function(graph.free_RVs, free)

    def to_pymc(x):
        values = density.report(x)
        found = {name: values[cells] for name, cells in named.items()}
        for block in model._spec.blocks:
            found |= _normals(block, found) if block.normals and not block.independent else {}
        return forward(*[found[rv.name].reshape([-1] * rv.ndim) for rv in graph.free_RVs])

    noise = 0.3 * np.random.default_rng(0).standard_normal((3, density.size))
    noise[:, : target.head] = noise[:, : target.head] @ mode.peak.root.T
    steps = np.append(np.linalg.norm(mode.peak.root, axis=1), np.ones(density.size - target.head))
    return density, mode.peak.point + noise, steps, to_pymc


def assert_same_density_and_gradient(model):
    graph = model.to_pymc()
    density, points, steps, to_pymc = coordinates(model, graph)
    theirs = pytensor.function(graph.value_vars, [graph.logp(), graph.dlogp()])

    def jacobian(x):
        moves = 1e-5 * np.diag(steps)
        return np.array([np.hstack(to_pymc(x + h)) - np.hstack(to_pymc(x - h)) for h in moves]) / (
            2e-5 * steps[:, None]
        )

    gaps = [density(x)[0] - theirs(*to_pymc(x))[0] - np.linalg.slogdet(jacobian(x))[1] for x in points]
    assert np.isfinite(gaps).all()
    np.testing.assert_allclose(gaps, gaps[0], rtol=0, atol=1e-6)

    x, direction = points[0], points[1] - points[2]
    above, below = (np.linalg.slogdet(jacobian(x + h * direction))[1] for h in (1e-3, -1e-3))
    slope = direction @ jacobian(x) @ theirs(*to_pymc(x))[1] + (above - below) / 2e-3
    assert slope == pytest.approx(direction @ density(x)[1], abs=1e-4)
    assert np.isfinite(theirs(*graph.initial_point().values())[0])
