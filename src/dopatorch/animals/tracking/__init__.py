"""Recorded paths: reading and measuring them, setting them beside the models, and replaying them."""
