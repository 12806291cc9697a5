"""MushroomRL, with its own agents, policies and training loop."""
