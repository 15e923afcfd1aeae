import bz2
import random
import re
import tracemalloc
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from sceneforge.codec import compress_graph, decompress, open_archive
from sceneforge.codec.container import Kind, sealed
from sceneforge.codec.index import Member, collection_parts
from sceneforge.codec.packing import pack, unpack
from sceneforge.codec.worlds import NO_CHANGES, deflated
from sceneforge.errors import SceneforgeError

GOLDEN = {path.stem: path.read_bytes() for path in sorted(Path(__file__).with_name("golden").glob("*.sfg"))}
RECORD = GOLDEN["clevr"][4:-4]


def collection(block, bodies=b""):
    return b"".join(sealed(Kind.COLLECTION, [len(block).to_bytes(8, "little"), block, bodies]))


def opens(data):
    """Decodes all of the file. Any exception but our own fails the test."""
    with suppress(SceneforgeError):
        archive = open_archive(data)
        for index in range(len(archive)):
            archive.graph(index) if archive.has_graph(index) else archive.image(index)
        return True
    return False


def mutated(data, rng):
    data, at = bytearray(data), rng.randrange(len(data))
    data[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
    return bytes(data)


@pytest.mark.parametrize("name", ["clevr", "world", "folder"])
def test_every_cut_and_every_flipped_bit_is_noticed(name):
    data = GOLDEN[name]
    for at in range(len(data)):
        with pytest.raises(SceneforgeError, match=r"empty|cut short"):
            open_archive(data[:at])
        for bit in range(8):
            with pytest.raises(SceneforgeError, match=r"not an \.sfg|newer|damaged"):
                open_archive(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])


def test_a_newer_version_is_told_from_damage(cli, tmp_path):
    (tmp_path / "new.sfg").write_bytes(b"SFG\x20" + bytes(30))
    status, _, said = cli("decompress", tmp_path / "new.sfg", "-o", tmp_path / "out.png")
    assert status == 2 and re.fullmatch(r".*new.sfg: has format version 2, newer than 1; update sceneforge\n", said)


@pytest.mark.parametrize("name", GOLDEN)
def test_fuzzed_bodies_under_a_right_checksum(name):
    rng, data = random.Random(name), GOLDEN[name]
    files = [b"".join(sealed(Kind(data[3] & 15), [mutated(data[4:-4], rng)])) for _ in range(200)]
    assert not all([opens(file) for file in files])  # noqa: C419


@pytest.mark.parametrize("kind", Kind)
def test_random_bodies_under_a_right_checksum(kind):
    rng = random.Random(kind)
    files = [b"".join(sealed(kind, [rng.randbytes(rng.choice([1, 9, 33, 500, 9000]))])) for _ in range(300)]
    assert sum(map(opens, files)) < 5


@pytest.mark.parametrize("name", ["exact", "lossy", "folder"])
def test_fuzzed_indices(name):
    rng, body = random.Random(name), GOLDEN[name][4:-4]
    end = 8 + int.from_bytes(body[:8], "little")
    plain, text = bz2.decompress(body[8:end]), unpack(memoryview(body[8:end]))
    blocks = [bz2.compress(mutated(plain, rng), 1) for _ in range(100)]
    values = list(re.finditer(rb'"[^"]*"|[\d.-]+|null|\{\}|\[\]', text.partition(b"\n")[0]))
    for value in rng.choices(values, k=200):
        other = rng.choice([b"null", b"-1", b"0", b"9" * 30, b"1e999", b'""', b"[]", b"{}", b"[" * 5000 + b"]" * 5000])
        blocks.append(pack([text[: value.start()], other, text[value.end() :]]))
    assert 0 < sum(opens(collection(block, body[end:])) for block in blocks) < len(blocks)


def test_a_small_file_cannot_claim_much_memory():
    bombs = [collection(bz2.compress(bytes(30_000_000), 1))]
    bombs.append(b"".join(sealed(Kind.SCENE_IN_WORLD, [zlib.compress(bytes(30_000_000), 1, wbits=-15), RECORD])))
    tracemalloc.start()
    try:
        for bomb in bombs:
            with pytest.raises(SceneforgeError, match="no end"):
                open_archive(bomb)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("changes", [b"[]", b'{"focal":0}', b'{"lens":1}', b'{"target":[0,0,1e9]}', b"\xff"])
def test_a_world_is_held_to_the_limits_of_a_scene_file(changes):
    with pytest.raises(SceneforgeError, match="damaged"):
        open_archive(b"".join(sealed(Kind.SCENE_IN_WORLD, [deflated(changes), RECORD]))).graph()


OUTSIDE = ["../x.png", "a/../../x.png", "{root}/x.png", "..\\x.png", "C:x.png", ".. /x.png", "a\n.png", "", "x.sh"]


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_name_that_leaves_the_folder_is_refused_before_anything_is_written(tmp_path, name):
    name = name.format(root=tmp_path)
    members = [Member("fine.png", NO_CHANGES, RECORD), Member(name, NO_CHANGES, RECORD)]
    for parts in (collection_parts(members, [RECORD] * 2), collection_parts([], [], {}, {name[:-3] + "json": b"[]"})):
        (tmp_path / "a.sfg").write_bytes(b"".join(parts))
        with pytest.raises(SceneforgeError, match=r"a\.sfg: the name"):
            decompress(tmp_path / "a.sfg", tmp_path / "out")
        assert [path.name for path in tmp_path.iterdir()] == ["a.sfg"]


def test_a_link_in_the_output_folder_is_not_followed(tmp_path):
    for folder in ("out", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "out/towers").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "a.sfg").write_bytes(GOLDEN["folder"])
    with pytest.raises(SceneforgeError, match="outside the output folder"):
        decompress(tmp_path / "a.sfg", tmp_path / "out", overwrite=True)
    assert not any((tmp_path / "elsewhere").iterdir())


def test_a_scene_cannot_name_its_own_output_file(tmp_path, scene):
    (tmp_path / "a.sfg").write_bytes(compress_graph(replace(scene, image_filename="../x.png")))
    decompress(tmp_path / "a.sfg", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.sfg", "out", "scenes.json"]
