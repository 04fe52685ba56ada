"""Tall tables, in memory or in partitions, which are read a few times and never once for each gradient."""
