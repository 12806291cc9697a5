"""Fitting agents to trial-by-trial choices."""
