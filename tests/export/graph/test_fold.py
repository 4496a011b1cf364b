import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import BatchNormAct2d
from torch import nn

from export.graph.fold import fold_batch_norm


def check(network, shape, left=0):
    torch.manual_seed(0)
    network, x = network.double().eval(), torch.randn(shape).double()
    for norm in norms(network):
        norm.running_mean.normal_()
        norm.running_var.uniform_(0.2, 3)
        for parameter in norm.parameters():
            parameter.data.normal_()
    count, folded = len(norms(network)), fold_batch_norm(network, x)
    assert (len(norms(folded)), len(norms(network))) == (left, count)
    other = torch.randn_like(x)
    torch.testing.assert_close(folded(other), network(other))


def norms(network):
    return [module for module in network.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]


@given(
    kind=st.sampled_from([nn.Conv2d, nn.ConvTranspose2d]),
    norm=st.sampled_from([nn.BatchNorm2d, BatchNormAct2d]),
    sizes=st.tuples(*[st.integers(1, 3)] * 5),
    bias=st.booleans(),
    affine=st.booleans(),
)
def test_convolutions(kind, norm, sizes, bias, affine):
    groups, inputs, outputs, kernel, stride = sizes
    layer = kind(inputs * groups, outputs * groups, kernel, stride, groups=groups, bias=bias)
    check(nn.Sequential(layer, norm(outputs * groups, eps=1e-3, affine=affine)), (2, inputs * groups, 7, 6))


@given(st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_linear(inputs, outputs, bias):
    check(nn.Sequential(nn.Linear(inputs, outputs, bias), nn.BatchNorm1d(outputs)), (3, inputs))


def test_a_whole_timm_network():
    check(timm.create_model("mobilenetv4_conv_small"), (1, 3, 64, 64))


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.conv, self.norm, self.wiring = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), wiring

    def forward(self, x):
        return self.wiring(self.conv, self.norm, x)


@pytest.mark.parametrize(
    "wiring",
    [
        lambda conv, norm, x: conv(norm(x)),
        lambda conv, norm, x: norm(conv(x).relu_()),
        lambda conv, norm, x: norm(y := conv(x)) + y,
        lambda conv, norm, x: (norm(y := conv(x)), y),
        lambda conv, norm, x: norm(conv(x)) + conv(x),
    ],
)
def test_what_cannot_be_folded_is_left(wiring):
    check(Wired(wiring), (1, 2, 4, 4), left=1)


def test_a_norm_across_another_axis_than_the_linear_layers_is_left():
    check(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), (2, 4, 3), left=1)
