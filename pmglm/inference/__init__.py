"""From a specification to draws, or to the maximum of its likelihood."""
