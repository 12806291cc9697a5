"""The workloads in other frameworks, each tuned, as yardsticks for dopatorch's speed.

`tasks/NAME.py` holds a workload's numbers, and `jax_peer/NAME.py` and `numba_peer/NAME.py` its loops.
A new workload is those files and a line in `tasks.WORKLOADS`.
"""
