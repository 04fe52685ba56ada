# Rscript points.R TOOL TABLE.csv FORMULA FAMILY: the seconds for a point estimate by lme4, glmmTMB, gam or bam, as JSON.
arguments <- as.list(setNames(commandArgs(TRUE), c("tool", "table", "formula", "family")))
additive <- arguments$tool %in% c("gam", "bam")
suppressMessages(library(if (additive) "mgcv" else arguments$tool, character.only = TRUE))
table <- read.csv(arguments$table, stringsAsFactors = TRUE)

# pmglm's terms in R's words. mgcv gets its quickest smooths, cubic regression splines, and a group term as a smooth.
translated <- function(term) {
  if (!is.call(term)) return(term)
  verb <- as.character(term[[1]])
  if (verb == "C") return(call("factor", term[[2]]))
  if (additive && verb == "s") return(call("s", term[[2]], bs = "cr"))
  if (additive && verb == "(" && identical(term[[2]][[1]], as.name("|"))) {
    stopifnot(identical(term[[2]][[2]], 1))
    group <- term[[2]][[3]]
    table[[as.character(group)]] <<- as.factor(table[[as.character(group)]])
    return(call("s", group, bs = "re"))
  }
  as.call(lapply(term, translated))
}
formula <- eval(translated(str2lang(arguments$formula)))

family <- switch(arguments$family,
  bernoulli = binomial(),
  gamma = Gamma(link = "log"),
  negative_binomial = if (additive) mgcv::nb() else glmmTMB::nbinom2(),
  match.fun(arguments$family)())

fitters <- list(
  lme4 = function() if (arguments$family == "gaussian") lmer(formula, table) else glmer(formula, table, family),
  glmmTMB = function() glmmTMB(formula, data = table, family = family),
  gam = function() gam(formula, family = family, data = table, method = "REML"),
  bam = function() bam(formula, family = family, data = table))

cat(sprintf('\n{"seconds": %f}\n', system.time(fitters[[arguments$tool]]())[["elapsed"]]))
