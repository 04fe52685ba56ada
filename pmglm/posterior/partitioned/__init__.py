"""What follows from draws on a partitioned table. Each slice is a table in memory, under the same draws."""
