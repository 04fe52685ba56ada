"""From densities written in `ops` to machine code, and the programs that chain that code into a log density."""

from pmglm import internals

internals.require("numba")
