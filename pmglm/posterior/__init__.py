"""From a specification and draws to quantities of interest, by blocks of rows."""
