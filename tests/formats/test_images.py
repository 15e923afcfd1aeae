import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace
from PIL import Image

from sceneforge.errors import SceneforgeError
from sceneforge.formats import encode_png, find_images, read_image, read_labelled_images, write_image, write_scenes
from sceneforge.scene.defaults import compose

PICTURE = np.kron(np.random.default_rng(0).integers(0, 256, (2, 3, 3)), np.ones((16, 16, 1))).astype(np.uint8)
sides = st.tuples(st.integers(1, 9), st.integers(1, 9))


def saved(image, kind, **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


@given(arrays(np.uint8, sides.map(lambda s: (*s, 3))) | arrays(np.uint8, sides) | arrays(np.uint16, sides))
def test_pillow_reads_our_png_exactly(pixels):
    Image.open(io.BytesIO(encode_png(pixels))).verify()
    assert np.array_equal(Image.open(io.BytesIO(encode_png(pixels[::-1]))), pixels[::-1])


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [("RGBA", "PNG", {}), ("P", "PNG", {}), ("RGB", "WEBP", {"lossless": True}), ("RGB", "TIFF", {})],
)
def test_ordinary_files_give_the_same_pixels(mode, kind, options):
    image = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert np.array_equal(read_image(saved(image, kind, **options)), PICTURE)


def test_sixteen_bits_are_scaled_not_clipped():
    wide = PICTURE.astype(np.uint16) * 257
    assert np.array_equal(read_image(encode_png(wide)), PICTURE)
    assert np.array_equal(read_image(encode_png(wide[..., 0])), PICTURE[..., [0, 0, 0]])


def test_exif_rotation_and_transparency():
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = read_image(saved(Image.fromarray(np.rot90(PICTURE)), "JPEG", exif=exif, quality=100, subsampling=0))
    assert np.abs(turned.astype(int) - PICTURE).max() <= 3
    assert read_image(encode_png(np.zeros((1, 1, 4), np.uint8))).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"hello", "is not an image"),
        (encode_png(PICTURE)[:80], "truncated"),
        (encode_png(np.zeros((1, 8193), np.uint8)), "limit of 8192"),
    ],
    ids=["text", "cut", "wide"],
)
def test_bad_images_are_named(tmp_path, content, message):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(SceneforgeError, match=f"a.png: .*{message}"):
        read_image(tmp_path / "a.png")


def test_finding_images(tmp_path):
    wanted = [tmp_path / "images/a é.PNG", tmp_path / "images/deep/b.WebP"]
    masks = [tmp_path / name / "a.png" for name in ("masks", "edited", "changed")]
    for path in [*wanted, *masks, tmp_path / "images/._a.png"]:
        write_image(path, PICTURE)
    assert find_images([tmp_path, wanted[0]]) == wanted
    assert all(np.array_equal(read_image(path), PICTURE) for path in wanted)
    with pytest.raises(SceneforgeError, match="no such file"):
        find_images(tmp_path / "absent")
    with pytest.raises(SceneforgeError, match="unknown image type"):
        write_image(tmp_path / "a.txt", PICTURE)


def test_the_official_download_as_it_unpacks(tmp_path):
    root = tmp_path / "CLEVR_v1.0"
    for split in ("train", "val"):
        graphs = [replace(compose([]), image_filename=f"CLEVR_{split}_00000{i}.png", split=split) for i in range(3)]
        write_scenes(root / f"scenes/CLEVR_{split}_scenes.json", graphs)
        for graph in graphs[:2]:
            write_image(root / "images" / split / graph.image_filename, PICTURE)
    assert [pair.path.name for pair in read_labelled_images(tmp_path)] == [f"CLEVR_train_00000{i}.png" for i in (0, 1)]
    val = read_labelled_images(root, "val")
    assert val == read_labelled_images(root / "scenes/CLEVR_val_scenes.json") and val[1].graph.split == "val"
    with pytest.raises(SceneforgeError, match="unknown split 'test'"):
        read_labelled_images(root, "test")
