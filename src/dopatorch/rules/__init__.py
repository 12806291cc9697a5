"""Pure tensor functions, one equation each. The first axis is always the learner."""
