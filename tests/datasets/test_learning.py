import json

from sceneforge.formats import read_scenes, write_scenes
from sceneforge.grammar import Sampler, load_grammar


def test_learn_then_sample_then_score(cli, tmp_path):
    scenes, grammar, again = tmp_path / "scenes.json", tmp_path / "mine.yaml", tmp_path / "again.json"
    write_scenes(scenes, Sampler(load_grammar("cogent-a"), seed=0).scenes(0, 200))
    assert cli("learn", scenes, "-o", grammar, "--quiet") == (0, "", "")
    assert cli("learn", scenes, "-o", grammar)[0] == 2
    assert cli("sample", grammar, "-n", 30, "-o", again, "--seed", 0, "--workers", 1)[0] == 0
    assert cli("score", "clevr", again, "--where", "red cube", "--count")[1] == "0\n"

    spheres = sum(any(item.shape == "sphere" for item in graph.objects) for graph in read_scenes(again))
    status, table, _ = cli("score", grammar, again, "--where", "ball")
    assert status == 0 and table.splitlines()[-1] == f"{spheres} of 30 scenes match"
    assert f"mean log p of the {spheres} valid scenes" in table and "normaliser" in table


def test_score_says_what_is_violated(cli, tmp_path):
    write_scenes(
        path := tmp_path / "b.json", Sampler(load_grammar("cogent-b"), seed=0, where=["red cube"]).scenes(0, 2)
    )
    assert "no rule gives a" in cli("score", "cogent-a", path)[1]
    first = json.loads(cli("score", "cogent-a", path, "--json")[1])["scenes"][0]
    assert first["log_probability"] is None and first["violations"][-1]["kind"] == "attributes"


def test_real_layouts_break_clevrs_rules_only_rarely(cli, test_data):
    scenes = json.loads(cli("score", "clevr", test_data / "clevr" / "layouts.json", "--json")[1])["scenes"]
    assert {fault["kind"] for scene in scenes for fault in scene["violations"]} <= {"collision", "pixels"}
    assert sum(bool(scene["violations"]) for scene in scenes) < 0.04 * len(scenes)


def test_the_official_download_does_not_leak_val_into_what_is_learned_or_imitated(cli, tmp_path):
    for split in ("train", "val"):
        write_scenes(tmp_path / f"scenes/CLEVR_{split}_scenes.json", Sampler("clevr", seed=0, split=split).scenes(0, 2))
    for command in (["learn", tmp_path], ["sample", "clevr", "-n", 4, "--like", tmp_path]):
        status, _, said = cli(*command, "-o", tmp_path / "out")
        assert status == 2 and "holds the splits train, val" in said
