"""RatInABox, whose Agent and PlaceCells carry a learning rule written in NumPy."""
