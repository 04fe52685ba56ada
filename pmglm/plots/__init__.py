"""Pictures. Each takes tables or arrays, draws on Matplotlib axes, and returns them."""
