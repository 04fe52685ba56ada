"""What both engines need to choose their coordinates. None of it changes a density, only how quickly it is sampled."""
