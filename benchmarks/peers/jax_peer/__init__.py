"""JAX, tuned for one CPU core."""

import os

# XLA reads these when it starts, so they are set before any module here imports JAX.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["PJRT_NPROC"] = "1"  # The size of XLA's thread pools.
os.environ["XLA_FLAGS"] = (
    "--xla_cpu_multi_thread_eigen=false --xla_cpu_enable_fast_math=true "
    # Compile a whole loop into one kernel instead of dispatching its operations one by one.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000 "
    # Prove that a table can be updated in place; otherwise every step copies it.
    "--xla_cpu_copy_insertion_use_region_analysis=true"
)
