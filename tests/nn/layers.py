"""Modules as users write them, from 4 inputs to 2 outputs."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

SEEN = []


def around(*layers, width=6):
    return nn.Sequential(nn.Linear(4, 6), *layers, nn.Linear(width, 2))


class Calls(nn.Module):
    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self.function(self, x)


def calling(function, **members):
    return around(Calls(function, **members))


class Spike(torch.autograd.Function):
    """A step with a surrogate gradient, in the usual style, which torch.func refuses."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x > 0).to(x.dtype)

    @staticmethod
    def backward(ctx, gradient):
        return gradient / (1 + 3 * ctx.saved_tensors[0].abs()) ** 2


def changed(change):
    module = around(nn.Tanh())
    change(module)
    return module


def twice():
    layer = nn.Linear(6, 6)
    return around(layer, nn.Tanh(), layer)


def in_place(_, x):
    out = torch.zeros(len(x), 6)
    out[:, :3] = x[:, 3:].tanh()
    out[:, 3:] += x[:, :3]
    return out.unsqueeze_(1).relu_()[:, 0]


def without_gradient(_, x):
    with torch.no_grad():
        scale = x.abs().mean()
    return x * scale + x.detach() ** 2 + x.data


def batch_norm():
    module = around(nn.BatchNorm1d(6))
    module(torch.rand(9, 4))
    return module.eval()


def image(*layers):
    return nn.Sequential(
        nn.Linear(4, 16), nn.Unflatten(1, (1, 4, 4)), *layers, nn.Flatten(), nn.LazyLinear(2)
    )


def embedded(m, x):
    return x + m.table(x.argmax(1))


def attending(m, x):
    tokens = x.view(-1, 3, 2)
    return m.layer(tokens, tokens, tokens, need_weights=False)[0].flatten(1)


SOUND = {
    "layer norm": lambda: around(nn.LayerNorm(6), nn.GELU()),
    "batch norm in eval mode": batch_norm,
    "dropout in eval mode": lambda: around(nn.Dropout()).eval(),
    "convolution, lazy": lambda: image(nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)),
    "group norm": lambda: image(nn.Conv2d(1, 2, 2), nn.GroupNorm(1, 2)),
    "embedding": lambda: calling(embedded, table=nn.Embedding(6, 6, padding_idx=0)),
    "attention": lambda: calling(attending, layer=nn.MultiheadAttention(2, 1, batch_first=True)),
    "gru over the inputs": lambda: calling(
        lambda m, x: m.layer(x.view(-1, 3, 2))[0].flatten(1), layer=nn.GRU(2, 2, batch_first=True)
    ),
    "lstm over the inputs": lambda: calling(
        lambda m, x: m.layer(x.view(-1, 3, 2))[0].flatten(1), layer=nn.LSTM(2, 2, batch_first=True)
    ),
    "weight norm": lambda: changed(lambda m: parametrizations.weight_norm(m[0])),
    "old weight norm": lambda: changed(lambda m: nn.utils.weight_norm(m[0])),
    "spectral norm in eval mode": lambda: changed(lambda m: parametrizations.spectral_norm(m[0]).eval()),
    "parametrisation": lambda: changed(
        lambda m: parametrize.register_parametrization(m[0], "weight", nn.Softplus())
    ),
    "pruning": lambda: changed(lambda m: prune.random_unstructured(m[0], "weight", 0.5)),
    "used twice": twice,
    "frozen layer": lambda: changed(lambda m: m[0].requires_grad_(False)),
    "unused parameter": lambda: calling(lambda _, x: x.sin(), spare=nn.Linear(1, 1)),
    "forward hook": lambda: changed(lambda m: m[0].register_forward_hook(lambda _, __, y: 2 * y)),
    "backward hook": lambda: changed(lambda m: m[1].register_full_backward_hook(lambda _, g, __: (-g[0],))),
    "hook on a weight": lambda: changed(lambda m: m[0].weight.register_hook(lambda g: g * torch.eye(6, 4))),
    "autograd function": lambda: calling(lambda _, x: Spike.apply(x)),
    "in place": lambda: calling(in_place),
    "no gradient": lambda: calling(without_gradient),
    "constant attribute": lambda: calling(lambda m, x: x * m.scale, scale=torch.linspace(0, 1, 6)),
}


class NoisyLinear(nn.Linear):
    def __init__(self):
        super().__init__(6, 6)
        self.sigma = nn.Parameter(torch.full((6, 6), 0.3))
        self.register_buffer("epsilon", torch.zeros(6, 6))

    def forward(self, x):
        self.epsilon.normal_()
        return nn.functional.linear(x, self.weight + self.sigma * self.epsilon, self.bias)


NOISY = {
    "dropout": lambda: around(nn.Dropout(0.3)),
    "noisy layer": lambda: around(NoisyLinear()),
    "randn_like": lambda: calling(lambda _, x: x + torch.randn_like(x) / 2),
    "uniform": lambda: calling(lambda _, x: x * torch.empty(x.shape).uniform_(1, 3)),
    "bernoulli": lambda: calling(lambda _, x: x * torch.bernoulli(x.sigmoid())),
    "gumbel": lambda: calling(lambda _, x: nn.functional.gumbel_softmax(x)),
}


def rebinding(m, x):
    m.calls = m.calls + 1
    return x


def remembering(m, x):
    m.last, before = x.detach(), m.last
    return x if before is None else x + before


def record(module, inputs, output):
    SEEN.append(output)


def unlisted():
    return calling(lambda m, x: m.layers[0](x), layers=[nn.Linear(6, 6)])


REFUSED = {
    "buffer in place": (
        lambda: calling(lambda m, x: m.h.add_(x[0]) + x, h=nn.Buffer(torch.zeros(6))),
        "Recurrent",
    ),
    "buffer rebound": (lambda: calling(rebinding, calls=nn.Buffer(torch.zeros(1))), "Recurrent"),
    "python counter": (lambda: calling(rebinding, calls=0), "Recurrent"),
    "python memory": (lambda: calling(remembering, last=None), "Recurrent"),
    "recording hook": (lambda: changed(lambda m: m[0].register_forward_hook(record)), "SEEN.*export"),
    "batch norm": (lambda: around(nn.BatchNorm1d(6)), r"\.eval\(\)"),
    "batch norm of images": (lambda: image(nn.BatchNorm2d(1)), r"\.eval\(\)"),
    "spectral norm": (lambda: changed(lambda m: parametrizations.spectral_norm(m[2])), r"\.eval\(\)"),
    "old spectral norm": (lambda: changed(lambda m: nn.utils.spectral_norm(m[2])), r"\.eval\(\)"),
    "max_norm": (lambda: calling(embedded, table=nn.Embedding(6, 6, max_norm=1)), "parametrize"),
    "sparse": (lambda: calling(embedded, table=nn.Embedding(6, 6, sparse=True)), "sparse=True"),
    "clipping hook": (
        lambda: changed(lambda m: m[0].weight.register_hook(lambda g: g.clamp(-5, 5))),
        "optimiser",
    ),
    "hook on grad": (
        lambda: changed(lambda m: m[0].weight.register_post_accumulate_grad_hook(id)),
        "register_hook",
    ),
    "shared memory": (
        lambda: changed(lambda m: setattr(m[2], "bias", nn.Parameter(m[0].bias.data[:2]))),
        "same Parameter",
    ),
    "branch": (lambda: calling(lambda _, x: x if x.sum() > 0 else -x), "torch.where"),
    "numpy": (lambda: calling(lambda _, x: x * x.detach().numpy().max()), "torch.where"),
    "numpy noise": (lambda: calling(lambda _, x: x + np.random.rand()), "rand_like"),
    "other noise": (lambda: calling(lambda _, x: x[:, torch.randperm(6)]), "rand_like"),
    "layers in a list": (unlisted, "ModuleList"),
    "gru": (lambda: nn.GRU(4, 2), "Recurrent"),
    "cell": (lambda: around(nn.GRUCell(6, 6)), "Recurrent"),
}
