import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from sceneforge import nets
from sceneforge.errors import SceneforgeError
from sceneforge.jobs import Compute, pools
from sceneforge.nets.weight_files import read_tensors
from sceneforge.nets.weights import write_tensors
from sceneforge.parsing import Parser, load_parser
from sceneforge.parsing.design import KIND, ParserConfig
from sceneforge.parsing.layers import Convolution, roi_align
from sceneforge.parsing.network import ParserNet
from sceneforge.parsing.planning import ParsingPlan


def channels_first(array):
    return torch.from_numpy(array).movedim(-1, -3)


@given(st.sampled_from([(1, 1, 1), (3, 1, 2), (3, 2, 1), (5, 2, 1), (4, 4, 1)]), st.integers(1, 40), st.integers(4, 11))
def test_convolution_agrees_with_torch(shape, outputs, width):
    (side, stride, dilation), rng = shape, np.random.default_rng(outputs)
    maps, weight, bias = (rng.standard_normal(s, "f4") for s in ((2, 7, width, 3), (outputs, 3, side, side), outputs))
    padding = dilation * (side // 2) * (side % 2)
    wanted = torch.conv2d(channels_first(maps), torch.tensor(weight), torch.tensor(bias), stride, padding, dilation)
    assert torch.allclose(channels_first(Convolution(weight, bias, stride, dilation)(maps)), wanted, atol=1e-4)


@given(st.integers(0, 1000), st.integers(1, 2))
def test_roi_align_agrees_with_torchvision_also_outside_the_image(seed, samples):
    rng = np.random.default_rng(seed)
    image, boxes = rng.random((6, 9, 2), "f4"), np.sort(rng.uniform(-3, 12, (5, 2, 2)), 1).reshape(5, 4).astype("f4")
    wanted = torchvision.ops.roi_align(channels_first(image)[None], [torch.tensor(boxes + 0.5)], 4, 1, samples, True)
    assert torch.allclose(channels_first(roi_align(image, boxes, 4, samples)), wanted, atol=1e-4)


def test_the_reader_without_torch_says_what_the_network_says(image):
    images = [image[:301, :470], np.full((64, 64, 3), 120, np.uint8)]
    network = nets.load_weights(KIND, ParserConfig, ParserNet, device="cpu")
    for ours, picture in zip(load_parser().network.read(images), images, strict=True):
        (theirs,) = network.read([picture])
        assert len(ours.boxes) == len(theirs.boxes) >= 5 * (picture is images[0])
        mine, other = (np.argsort(reading.boxes[:, 0]) for reading in (ours, theirs))
        for a, b in zip((*ours[:2], *ours.said), (*theirs[:2], *theirs.said), strict=True):
            assert np.allclose(a[mine], b[other], atol=1e-3)


@pytest.mark.parametrize("name", ["head.context.weight", "head.attributes.weight"])
def test_tensors_that_do_not_fit_are_refused(tmp_path, name):
    tensors, config = read_tensors(nets.shipped_weights(KIND), KIND, ParserConfig)
    write_tensors(tmp_path / "w.safetensors", tensors | {name: tensors[name][:, 1:]}, KIND, config)
    with pytest.raises(SceneforgeError, match="do not fit"):
        Parser(tmp_path / "w.safetensors")


@pytest.mark.parametrize(("count", "workers", "expected"), [(1000, None, (8, 8)), (2, None, (8, 32)), (9, 9, (9, 1))])
def test_many_cores_parse_few_images_at_a_time_unless_asked(monkeypatch, count, workers, expected):
    monkeypatch.setattr(pools, "CORES", 64)
    plan = ParsingPlan.of(count, None, None, None, Compute(workers))
    assert (plan.compute.cores, plan.threads) == expected
