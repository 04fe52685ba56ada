"""The samplers, and the rule by which a poor run is followed by a better one."""
