import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from train.generation.pyramid import guided
from train.generation.pyramid.guided import GuidedPyramid
from train.generation.pyramid.quilting import quilt
from train.generation.pyramid.stages import stage_sizes

SCALES = (0.34, 0.6, 0.7, 1)


@settings(max_examples=20)
@given(st.integers(30, 150), st.integers(30, 60), st.integers(1, 40))
def test_strips_join_into_the_whole_picture(height, width, rows):
    torch.manual_seed(0)
    pyramid, samples = GuidedPyramid([torch.rand(1, 1, 20, 30) - 0.5], 8, len(SCALES)), []
    pyramid.noise_levels.fill_(1)
    for strip in (height, rows):
        with pytest.MonkeyPatch.context() as patch, torch.no_grad():
            patch.setattr(guided, "_STRIP_PIXELS", 0)
            patch.setattr(guided, "_FEWEST_ROWS", strip)
            torch.manual_seed(1)
            samples.append(pyramid.sample(stage_sizes(SCALES, height, width)))
    assert samples[0].shape == (1, 1, height, width)
    assert torch.allclose(*samples, atol=1e-5)


def test_a_quilt_keeps_bands_level_and_moves_them():
    torch.manual_seed(0)
    bands = torch.sin(torch.arange(40) * 0.7)[:, None].expand(1, 1, 40, 60)
    first, second = (quilt(bands, (90, 200))[0, 0].numpy() for _ in range(2))
    along, across = (np.abs(np.diff(first, axis=axis)).mean() for axis in (1, 0))
    assert along < across / 10
    assert first.std() > 0.9 * bands.std()
    assert np.abs(first - second).mean() > 0.1


@given(st.integers(12, 80), st.integers(12, 80), st.integers(1, 150), st.integers(1, 150))
def test_a_quilt_has_no_holes(source_height, source_width, height, width):
    torch.manual_seed(0)
    made = quilt(torch.ones(1, 3, source_height, source_width), (height, width))
    assert torch.allclose(made, torch.ones(1, 3, height, width))


def test_a_4k_sample_never_holds_a_whole_feature_map():
    program = f"""
import resource, torch
from train.generation.pyramid.guided import GuidedPyramid
from train.generation.pyramid.stages import stage_sizes
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
pyramid, before = GuidedPyramid([torch.rand(1, 1, 56, 83)], 32, 4).requires_grad_(False), peak()
pyramid.sample(stage_sizes({SCALES}, 2160, 3840))
print(peak() - before)
"""
    grown = int(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    assert grown < 3840 * 2160 * 32 * 4 / 2
