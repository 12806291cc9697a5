"""From the times of cues and rewards to a dopamine regressor, and its fit to a recording."""
