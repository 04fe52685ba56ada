"""Formulas and tables to values: syntax, expressions, factors, and the columns that a product of them makes."""
