"""The network library by itself, against torch's autograd and optimizers."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from gym_rlsuite.jit.calls import Calls
from rlsuite_agents.mlp import network as mlp
from rlsuite_agents.mlp import optimizers
from rlsuite_agents.mlp.noisy import NoisyLinear

LAYERS = {
    "ReLU": lambda width: nn.ReLU(),
    "LeakyReLU": lambda width: nn.LeakyReLU(0.3),
    "ELU": lambda width: nn.ELU(0.7),
    "Tanh": lambda width: nn.Tanh(),
    "Sigmoid": lambda width: nn.Sigmoid(),
    "SiLU": lambda width: nn.SiLU(),
    "GELU": lambda width: nn.GELU(),
    "LayerNorm": lambda width: nn.LayerNorm(width, eps=0.01),
    "Linear": lambda width: nn.Linear(width, width),
    "NoisyLinear": lambda width: NoisyLinear(width, width, 0.5),
}


def compiled_pass(modules, inputs, deltas, noise=None):
    """The outputs, and the gradient by each parameter. Rows are samples, as in torch."""
    assert mlp.why_unsupported(modules, inputs.shape[1], deltas.shape[1]) is None
    gradients, workspace = mlp.Gradients(list(modules.parameters())), mlp.Workspace(len(inputs))
    network = mlp.Network(modules, inputs.shape[1], workspace, gradients, noise)
    network.inputs.values[:] = inputs.T.numpy()
    Calls.of(network.forward)()
    network.outputs.deltas[:] = deltas.T.numpy()
    Calls.of(network.backward)()
    return network.outputs.values.T, list(gradients.arrays.values())


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("seed", range(4))
def test_outputs_and_gradients_are_autograds(name, seed):
    random = np.random.default_rng(seed)
    n_inputs, width, n_outputs = random.integers(2, 90, 3).tolist()
    n_samples = [1, 7, 64, 131][seed]
    modules = nn.Sequential(
        nn.Linear(n_inputs, width), LAYERS[name](width), nn.Linear(width, n_outputs)
    )
    for each in modules.parameters():
        each.data = torch.tensor(random.normal(0, 0.4, each.shape), dtype=torch.float32)
    inputs, deltas, noise = (
        torch.tensor(random.normal(size=shape), dtype=torch.float32)
        for shape in ((n_samples, n_inputs), (n_samples, n_outputs), mlp.noise_size(modules))
    )
    outputs, gradients = compiled_pass(modules, inputs, deltas, noise.numpy())
    first, middle, last = exact = copy.deepcopy(modules).double()
    expected = last(middle(first(inputs.double()), *[noise.double()][: len(noise)]))
    expected.backward(deltas.double())
    pairs = zip(
        [outputs, *gradients], [expected, *(p.grad for p in exact.parameters())], strict=True
    )
    for found, wanted in pairs:
        np.testing.assert_allclose(found, wanted.detach(), atol=5e-6 * wanted.abs().max().item())


@pytest.mark.parametrize("name", list(LAYERS)[:7])
def test_an_activation_holds_at_the_extremes_and_keeps_a_nan(name):
    inputs = torch.tensor([[-1e6, -100, -20, -1e-4, 0, 1e-4, 20, 100, 1e6, np.nan]])
    modules = nn.Sequential(LAYERS[name](10))
    network = mlp.Network(modules, 1, mlp.Workspace(10))
    network.inputs.values[:] = inputs.numpy()
    Calls.of(network.forward)()
    np.testing.assert_allclose(network.outputs.values, modules(inputs), rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Adam", {"betas": (0.7, 0.9), "eps": 1e-3}),
        ("Adam", {"weight_decay": 0.3}),
        ("AdamW", {"weight_decay": 0.3}),
        ("RMSprop", {}),
        ("RMSprop", {"alpha": 0.8, "eps": 1e-2, "momentum": 0.5, "weight_decay": 0.3}),
        ("RMSprop", {"alpha": 0.8, "centered": True}),
        ("SGD", {}),
        ("SGD", {"momentum": 0.8, "weight_decay": 0.3}),
        ("SGD", {"momentum": 0.8, "nesterov": True}),
    ],
)
def test_an_optimizer_takes_torchs_steps_and_torch_can_go_on_from_them(kind, options):
    random = np.random.default_rng(0)
    modules = [module := nn.Linear(37, 3), copy.deepcopy(module)]
    ours, theirs = (getattr(torch.optim, kind)(m.parameters(), 0.01, **options) for m in modules)
    weights, step_info = list(module.parameters()), np.zeros(1, optimizers.STEP_INFO)
    assert optimizers.why_unsupported(ours, weights) is None
    gradients, step_info["learning_rate"] = mlp.Gradients(weights), 0.01
    compiled_step = Calls.of(optimizers.steps_of(ours, gradients, step_info))
    gradients.show()
    for step in [compiled_step] * 6 + [ours.step, compiled_step]:
        gradients.flat[:] = random.normal(size=gradients.flat.shape)
        for own, other in zip(weights, modules[1].parameters(), strict=True):
            other.grad = own.grad.clone()
        step()
        theirs.step()
    torch.testing.assert_close(*(each.state_dict() for each in modules), atol=1e-6, rtol=0)
    torch.testing.assert_close(ours.state_dict()["state"], theirs.state_dict()["state"])


@pytest.mark.parametrize(
    ("modules", "reason"),
    [
        ([nn.Linear(3, 2), nn.Dropout()], "has a Dropout"),
        ([nn.Linear(3, 2), nn.GELU("tanh")], "approximate"),
        ([nn.Linear(3, 2, bias=False)], "missing"),
        ([nn.Linear(3, 2).double()], "not float32"),
        ([nn.Linear(3, 4), nn.Linear(5, 2)], "does not fit the one before"),
        ([nn.Linear(3, 2), nn.LayerNorm(3)], "does not fit the one before"),
        ([nn.Linear(3, 4)], "does not fit the outputs"),
        ([nn.Linear(3, 2), *[nn.Linear(2, 2)] * 2], "shared"),
    ],
)
def test_what_the_kernels_cannot_take_is_named(modules, reason):
    assert reason in mlp.why_unsupported(modules, 3, 2)
