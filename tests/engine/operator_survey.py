"""Tries operators from torch's own database in the fused engine.

    python operator_survey.py --draw     prints the list that operator_list.txt holds
    python operator_survey.py [NAME…]    prints, as JSON, what keeps each operator from fusing

It is a script because importing the database changes torch's global settings.
"""

import json
import sys
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from dopatorch.core import populate, select, state
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.fused.trace import trace
from dopatorch.engine.program import Program
from dopatorch.engine.verdicts import Verdict

LIST = Path(__file__).with_name("operator_list.txt")
ENTRIES = {entry.full_name: entry for entry in op_db}
CROWD = 17  # enough for lanes


def samples(entry):
    """The first, middle and last of torch's examples whose input has several elements."""
    torch.manual_seed(0)
    every = list(entry.sample_inputs("cpu", torch.float))
    usable = [x for x in every if torch.as_tensor(tree_leaves(x.input)[0]).numel() > 1] or every
    return [usable[k] for k in sorted({0, len(usable) // 2, len(usable) - 1})]


class Draws(TorchDispatchMode):
    found = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.found |= torch.Tag.nondeterministic_seeded in op.tags
        return op(*args, **kwargs or {})


def is_listed(entry):
    """The rule: what a float32 network can be made of.

    That is each public, differentiable operator of `torch`, `Tensor` or `nn.functional`, with every variant,
    whose examples give dense real tensors of 32 or 64 bits and draw nothing from torch's random generator.
    """
    name = entry.name.removeprefix("nn.functional.")
    if "." in name or (name.startswith("_") and not name.endswith("__")):
        return False
    if not entry.supports_autograd or torch.float not in entry.supported_dtypes("cpu"):
        return False
    examples = samples(entry)
    with Draws() as draws:
        results = tree_leaves([entry.op(x.input, *x.args, **x.kwargs) for x in examples])
    plain = (x.layout == torch.strided and not x.is_complex() and x.itemsize != 2 for x in results)
    return not draws.found and all(plain)


class Example(Program):
    """Applies an operator to one learner's tensors. Tracing needs no more than that."""

    def __init__(self, operator, sample):
        super().__init__()
        self.operator = operator
        self.leaves, self.structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.expected = self.results([x.clone() if torch.is_tensor(x) else x for x in self.leaves])
        for k, leaf in enumerate(self.leaves):
            if torch.is_tensor(leaf):
                setattr(self, f"in{k}", state(leaf))
        for k, result in enumerate(self.expected):
            setattr(self, f"out{k}", state(torch.zeros_like(result)))

    def results(self, leaves):
        first, args, kwargs = tree_unflatten(leaves, self.structure)
        return tree_leaves(self.operator(first, *args, **kwargs))

    def begin_episode(self):
        self.phase.fill_(1)

    def step(self):
        leaves = [
            getattr(self, f"in{k}")[0].clone() if torch.is_tensor(x) else x for k, x in enumerate(self.leaves)
        ]
        for k, result in enumerate(self.results(leaves)):
            getattr(self, f"out{k}")[0].copy_(result)
        return {}

    def end_episode(self):
        return {}


def require_agreement(operator, sample):
    """With eager torch to rounding, and between a learner alone and in lanes to the bit."""
    program = populate(Example(operator, sample), range(1))
    recording = trace(select(program, [0]))
    assert not recording.obstacles + recording.errands, (recording.obstacles + recording.errands)[0]
    crowd = select(program, [0] * CROWD)
    in_lanes = Fused(crowd, recording)
    in_lanes.widen()
    in_lanes.advance(1)
    Fused(program, recording).advance(1)
    for k, expected in enumerate(program.expected):
        alone, in_company = getattr(program, f"out{k}")[0], getattr(crowd, f"out{k}")[0]
        torch.testing.assert_close(in_company, alone, rtol=0, atol=0, equal_nan=True)
        scale = float(expected.double().nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
        tolerance = {"rtol": 1e-4, "atol": 1e-5 * scale} if expected.is_floating_point() else {}
        torch.testing.assert_close(alone, expected, equal_nan=True, **tolerance)


def failure(name):
    """None if the operator fuses and agrees. A failure that gives other numbers begins with WRONG."""
    try:
        for sample in samples(ENTRIES[name]):
            require_agreement(ENTRIES[name].op, sample)
    except (Exception, Verdict) as error:
        text = " ".join(str(error).split())
        return f"WRONG {text}" if "Mismatched" in text or "are not" in text else text
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] == ["--draw"]:
        print("\n".join(sorted(name for name, entry in ENTRIES.items() if is_listed(entry))))
    else:
        print(json.dumps({name: failure(name) for name in sys.argv[1:] or LIST.read_text().split()}))
