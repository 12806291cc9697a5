"""The JAX peers again, with the algorithms of dopatorch that they can use."""

import peers.jax_peer  # noqa: F401  It sets XLA's flags.
