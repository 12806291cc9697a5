"""The workloads in other frameworks, each tuned, as yardsticks for dopatorch's speed.

`tasks` holds the workloads' numbers, and `PEER_peer/NAME.py` one peer's version of one of them. A new
workload is such a file, a line in `tasks.WORKLOADS` and an entry in `workloads.yaml`.
"""
