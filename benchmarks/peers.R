# Rscript peers.R TOOL TABLE.csv FORMULA FAMILY SEED: one fit by rstanarm or MCMCpack, as JSON.
arguments <- as.list(setNames(commandArgs(TRUE), c("tool", "table", "formula", "family", "seed")))
suppressMessages(library(arguments$tool, character.only = TRUE))
table <- read.csv(arguments$table, stringsAsFactors = TRUE)
formula <- as.formula(gsub("\\bC\\(", "factor(", arguments$formula))
seed <- as.integer(arguments$seed)
cores <- parallel::detectCores()

by_rstanarm <- function() {
  family <- switch(arguments$family,
    gaussian = gaussian(), poisson = poisson(), negative_binomial = neg_binomial_2(), binomial(arguments$family))
  fitter <- if (grepl("|", arguments$formula, fixed = TRUE)) stan_glmer else stan_glm
  several <- length(attr(terms(lme4::nobars(formula)), "term.labels")) > 1  # QR needs more than one predictor
  as.array(fitter(formula, table, family = family, QR = several, init_r = 0.1, cores = cores, seed = seed, refresh = 0))
}

# Its logit and Poisson samplers are random walks, so they get the usual scaling and longer chains.
by_mcmcpack <- function() {
  step <- 2.4 / sqrt(ncol(model.matrix(formula, table)))
  one <- function(chain) switch(arguments$family,
    probit = MCMCprobit(formula, table, burnin = 100, mcmc = 1000, seed = seed + chain),
    logit = MCMClogit(formula, table, burnin = 200, mcmc = 5000, tune = step, seed = seed + chain),
    poisson = MCMCpoisson(formula, table, burnin = 200, mcmc = 5000, tune = step, seed = seed + chain))
  coda::mcmc.list(parallel::mclapply(1:4, one, mc.cores = cores))
}

seconds <- system.time(draws <- if (arguments$tool == "rstanarm") by_rstanarm() else by_mcmcpack())[["elapsed"]]
sizes <- posterior::summarise_draws(posterior::as_draws_array(draws), "ess_bulk", "ess_tail")
cat(sprintf('\n{"seconds": %f, "ess": %f}\n', seconds, min(sizes$ess_bulk, sizes$ess_tail)))
