"""The cost of recovering each latent variable, and our step for an explicit z beside PyMC's own."""

from benchmarks.measure import apart, figure, row, timed, timed_with_memory
from benchmarks.workloads import Workload, fit_pmglm

FAMILIES = {"u": ("bernoulli", "probit"), "e": ("negative_binomial", None), "z": ("zero_inflated_poisson", None)}


def recover(name):
    family, link = FAMILIES[name]
    workload = Workload(family, 100_000, link=link)
    fit = fit_pmglm(workload, workload.table(), 0)
    fit.latent(draws=10)
    return timed_with_memory(fit.latent)


def explicit(ours):
    """Effective draws per second of the coefficients, from building the PyMC model, on one core."""
    import arviz
    import pymc as pm

    import pmglm

    workload = Workload("zero_inflated_poisson", 900)
    model = pmglm.Model(workload.formula, workload.table(), workload.family, formulas={"pi": "~ x0"}, latent="explicit")

    def by_pymc():
        with model.to_pymc() as graph:
            step = pm.BinaryGibbsMetropolis([graph["z"]])
            return pm.sample(1000, tune=300, chains=1, step=step, random_seed=0, progressbar=False)

    seconds, tree = timed((lambda: model.fit(cores=1, random_seed=0, progressbar=False).idata) if ours else by_pymc)
    sizes = arviz.ess(tree["posterior"].to_dataset()[["beta", "pi_beta"]])
    return min(float(size.min()) for size in sizes.values()) / seconds


def main():
    row("job", "result", header=True)
    for name in FAMILIES:
        seconds, added = apart("latents:recover", name)
        row(f"`latent()` for {name}, 100,000 rows", f"{figure(seconds)} s, {added:.0f} MB")
    apart("latents:explicit", True)  # fills PyTensor's cache
    ours, theirs = apart("latents:explicit", True), apart("latents:explicit", False)
    row("explicit z, 900 rows", f"{figure(ours)} ESS/s against {figure(theirs)}: {figure(ours / theirs)} times")


if __name__ == "__main__":
    main()
