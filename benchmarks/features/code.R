# Rscript code.R KIND TABLE.csv CODE: the seconds that R code takes on `table` and, if KIND is "draws", its ESS, as JSON.
arguments <- as.list(setNames(commandArgs(TRUE), c("kind", "table", "code")))
table <- read.csv(arguments$table, stringsAsFactors = TRUE)
cores <- parallel::detectCores()
code <- str2expression(arguments$code)
for (package in regmatches(arguments$code, gregexpr("[[:alnum:]]+(?=::)", arguments$code, perl = TRUE))[[1]])
  suppressMessages(library(package, character.only = TRUE))  # loading is not timed

seconds <- system.time(fit <- eval(code))[["elapsed"]]
ess <- 0
if (arguments$kind == "draws") {
  sizes <- posterior::summarise_draws(posterior::as_draws_array(as.array(fit)), "ess_bulk", "ess_tail")
  ess <- min(sizes$ess_bulk, sizes$ess_tail, na.rm = TRUE)
}
cat(sprintf('\n{"seconds": %f, "ess": %f}\n', seconds, ess))
