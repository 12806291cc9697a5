"""Runs populations: eagerly, or fused into one native loop."""
