"""The `dopatorch` command. It reads arguments, and nothing imports it."""
