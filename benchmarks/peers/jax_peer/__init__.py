"""JAX, tuned for one CPU core or for one GPU."""

import os

ON_GPU = os.environ.get("PEERS_DEVICE") == "cuda"

# XLA reads these when it starts, so they are set before any module here imports JAX.
if ON_GPU:
    os.environ.setdefault("JAX_PLATFORMS", "cuda")  # With `cpu`, the GPU's program is checked without one.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # dopatorch's process is on the card too.
else:
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["PJRT_NPROC"] = "1"  # The size of XLA's thread pools.
    os.environ["XLA_FLAGS"] = (
        "--xla_cpu_multi_thread_eigen=false --xla_cpu_enable_fast_math=true "
        # Compile a whole loop into one kernel instead of dispatching its operations one by one.
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000 "
        # Prove that a table can be updated in place; otherwise every step copies it.
        "--xla_cpu_copy_insertion_use_region_analysis=true"
    )
