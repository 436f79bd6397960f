import copy

import numpy as np
import pytest
import torch
from torch import nn

import quiltsim

FEW_TILES = {"set": {"tiles": 8}}


class Awkward(nn.Module):
    """Has all that an exporter likes to merge or fold away."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(6, 4)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.load_state_dict(self.first.state_dict())
        self.norm = nn.BatchNorm1d(4)
        self.gain = nn.Parameter(torch.ones(()))
        self.fixed = nn.Parameter(torch.randn(4), requires_grad=False)
        self.unused = nn.Parameter(torch.randn(3))
        self.register_buffer("offset", torch.randn(4))
        self.head = nn.Linear(4, 6, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        x = self.second(self.norm(self.first(self.table(tokens))).relu())
        return self.head(x * self.gain + self.fixed + self.offset)


def test_training_leaves_the_state_that_torch_does():
    torch.manual_seed(0)
    module = Awkward()
    tokens, labels = torch.randint(6, (2, 8))
    before = copy.deepcopy(module.state_dict())
    result = quiltsim.train(module, (tokens,), labels=labels, lr=0.1, steps=3, **FEW_TILES)
    torch.testing.assert_close(module.state_dict(), before)

    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    for seen in result.losses:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(module(tokens), labels)
        assert seen == pytest.approx(loss.item(), abs=1e-4)
        loss.backward()
        optimizer.step()
    assert list(result.weights) == list(before)
    expected = module.state_dict()
    # ONNX counts no batches, and takes the biased variance of the 8 rows in each of the 3 steps.
    expected["norm.num_batches_tracked"] = 0
    expected["norm.running_var"] = 0.9**3 + (expected["norm.running_var"] - 0.9**3) * 7 / 8
    for name, tensor in expected.items():
        np.testing.assert_allclose(result.weights[name], tensor, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("affine", [True, False])
def test_a_batch_norm_in_training_takes_the_batchs_statistics(affine):
    module, x = nn.BatchNorm1d(4, affine=affine), torch.randn(6, 4, 5)
    output = quiltsim.run(module, (x,), **FEW_TILES).outputs["output"]
    np.testing.assert_allclose(output, module(x).detach(), atol=1e-5)


def test_a_buffer_that_only_torch_would_change_gives_a_warning():
    class Counting(nn.Linear):
        def forward(self, x):
            self.calls.add_(1)
            return super().forward(x)

    module = Counting(4, 3)
    module.register_buffer("calls", torch.zeros(1))
    with pytest.warns(UserWarning, match="calls"):
        quiltsim.train(module, (torch.randn(2, 4),), labels=[0, 1], **FEW_TILES)


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x, scale):
        y = self.linear(x) * scale
        return {"scores": y, "best": y.argmax(-1)}


def test_outputs_take_the_names_of_a_dict_and_a_program_takes_new_inputs():
    module, x = Heads().eval(), torch.randn(2, 4)
    program = quiltsim.compile(module, (torch.zeros(2, 4), 2.0), **FEW_TILES)
    outputs = program.run((x.numpy(), 2.0)).outputs
    for name, expected in module(x, 2.0).items():
        np.testing.assert_allclose(outputs[name], expected.detach(), atol=1e-5)


def test_a_meta_module_takes_the_cycles_of_a_real_one():
    def make():
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Flatten()).eval()

    x = torch.randn(1, 3, 8, 8)
    with torch.device("meta"):
        empty = make()
    timed, valued = (quiltsim.run(module, (x,), **FEW_TILES) for module in (empty, make()))
    assert timed.cycles == valued.cycles
    assert not timed.outputs and list(valued.outputs) == ["output"]
    assert quiltsim.train(empty.train(), (x,), loss="mse", **FEW_TILES).cycles > timed.cycles


def test_rows_are_cut_into_micro_batches():
    module, x = nn.Linear(4, 3), torch.randn(4, 4)
    result = quiltsim.run(module, (x,), micro_batches=2, **FEW_TILES)
    assert result.data["samples"] == 4
    np.testing.assert_allclose(result.outputs["output"], module(x).detach(), atol=1e-5)


def test_a_large_module_goes_through_files(monkeypatch, tmp_path):
    monkeypatch.setattr("quiltsim._torch.MOST_BYTES_IN_MEMORY", 0)
    module, x = nn.Linear(64, 64), torch.randn(1, 64)
    program = quiltsim.compile(module, (x,), **FEW_TILES)
    np.testing.assert_allclose(program.run((x,)).outputs["output"], module(x).detach(), atol=1e-5)
    path = quiltsim.export(module, (x,), tmp_path / "m.onnx", symbolic_batch=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    assert quiltsim.run(path, dims={"batch": 5}, **FEW_TILES).data["samples"] == 5


def test_a_module_that_cannot_be_exported_is_bad_input():
    with pytest.raises(quiltsim.InputError, match="a tuple of inputs"):
        quiltsim.run(nn.Linear(4, 3))
    with pytest.raises(quiltsim.InputError, match="torch cannot export Linear"):
        quiltsim.run(nn.Linear(4, 3), (torch.zeros(5),))
