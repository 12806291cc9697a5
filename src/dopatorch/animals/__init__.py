"""Reading the tracks and choices of animals, and fitting models to them."""
