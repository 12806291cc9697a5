"""Prints how well `dopatorch signals` recovers a model and its discount from simulated photometry."""

import pandas as pd

import dopatorch

MODELS = ["serial_compound", "microstimuli", "belief_state", "rescorla_wagner"]
COPIES = 4  # of each of the sample's three mice, which differ in their noise

sample = dopatorch.datasets.events()
events = pd.concat(sample.assign(mouse=sample.mouse + f"-{k}") for k in range(COPIES))
cases = [(name, gamma, 0.5) for name in MODELS[:3] for gamma in (0.9, 0.95, 0.98)]
cases += [("rescorla_wagner", None, 0.5), ("belief_state", 0.95, 1.0)]
print("| Simulated | γ | Sensor's decay (s) | Best for | Estimated γ, mean ± s.d. |\n|---|---|---|---|---|")
for seed, (name, gamma, decay) in enumerate(cases):
    values = {"alpha": 0.2} | ({"gamma": gamma, "lam": 0.6} if gamma else {})
    trace = dopatorch.signals(events, name, values=values, decay=decay, verbose=False).simulate(seed=seed)
    found = dopatorch.signals(events, MODELS, trace, verbose=False)
    wins = found.comparison().set_index("model")["best for"][name]
    estimates = found.table.gamma[found.table.model == name]
    estimate = f"{estimates.mean():.3f} ± {estimates.std():.3f}" if gamma else ""
    print(f"| `{name}` | {gamma or ''} | {decay} | {wins} of {len(estimates)} | {estimate} |", flush=True)
