"""The data beside their replicates: statistics, verdicts and residuals."""
