"""A run: its plan, its record, its files, and the LightningModule that drives it."""
