"""The agents of neuro-nav. The tasks look up their moves, which spares it the cost of its own `GridEnv`."""
