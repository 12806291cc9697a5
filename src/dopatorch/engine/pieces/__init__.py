"""For a learner that needs Python: its own code runs as it is, and each call into dopatorch is a kernel."""
