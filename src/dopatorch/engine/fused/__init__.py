"""The fused engine. It traces one learner's step and compiles it into a single native loop.

trace → lower → optimise → emit → native → runner
"""
