"""How well a model predicts rows that it has not seen, and how much it rests on its priors."""
