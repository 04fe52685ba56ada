"""`python -m pmglm` fits the snoring example and prints its tables."""

import pmglm

model = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), family="binomial")
fit = model.fit(random_seed=1)
null = model.replace(formula="prop(cases, n) ~ 1")
print(fit, fit.ratios().round(2).to_string(), model.mle(), pmglm.lrt(null, model), sep="\n\n")
