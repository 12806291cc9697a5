"""Shows that one trace of one learner stands for every step of every learner, or says why it does not."""
