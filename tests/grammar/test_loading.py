import pickle

import pytest

from sceneforge.errors import SceneforgeError
from sceneforge.grammar import bundled_grammars, load_grammar, parse_grammar, to_networkx

CLEAN = """\
rules:
  scene:
    and:
      - {repeat: tower, count: {1: 0.3, 2: 0.5, 3: 0.2}}
      - {repeat: ball, count: [0, 3]}
  tower:
    and: {base: block, top: cap}
    relations: [top on base]
  cap:
    or: {block: 0.7, ball: 0.3}
  block:
    object: {shape: cube, material: {rubber: 3, metal: 1}}
  ball:
    object: {shape: sphere, size: small}
energy: {relation: 20, camera: 1, ground: 50}
require: {gap: 0.25}
"""


@pytest.mark.parametrize("name", bundled_grammars())
def test_a_grammar_survives_yaml_and_pickle(name):
    grammar = load_grammar(name)
    assert parse_grammar(grammar.to_yaml()) == grammar == pickle.loads(pickle.dumps(grammar))


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        f"---\n# A comment.\n{CLEAN}\n---\n",
        CLEAN.replace("0.25", "25e-2"),
        CLEAN.replace("{block: 0.7, ball: 0.3}", "{block: 70, ball: 30}"),
        CLEAN.replace("shape: sphere", "Shape: Ball").replace("top on base", "Top is on top of Base"),
        CLEAN.replace("{gap: 0.25}", "{<<: {gap: 1, rest: yes}, gap: 0.25}"),
        CLEAN.replace("[top on base]", "top on base"),
        CLEAN.replace("{1: 0.3,", '{0: 0, "1": 0.3,'),
    ],
)
def test_files_as_people_type_them(typed, tmp_path):
    (path := tmp_path / "mine.yaml").write_bytes(typed.encode())
    assert load_grammar(path) == parse_grammar(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("require:", "requires:", "line 16: unknown key 'requires'; did you mean 'require'"),
        ("gap:", "gapp:", "line 16: unknown key 'gapp'; did you mean 'gap'"),
        ("gap: 0.25", "gap: -1", "line 16: gap: Expected float >= 0"),
        ("gap: 0.25", "gap: .nan", "line 16: gap: .nan is not a finite number"),
        ("gap: 0.25", "gap: 1e999", "line 16: .* not a finite number"),
        ("  ball:\n", "  cap:\n", "line 13: duplicate key 'cap', first at line 9"),
        ("top: cap", "top: kap", "line 7: unknown rule 'kap'; did you mean 'cap'"),
        ("shape: cube", "shape: cub", "line 12: unknown shape 'cub'; did you mean 'cube'"),
        ("top on base", "top on bottom", "line 8: .*unknown part 'bottom'"),
        ("top on base", "top under base", "line 8: .*unknown relation 'under'"),
        ("top on base", "top on base, base on top", "line 8: parts cannot stand on each other"),
        ("top on base", "base on top", "line 6: .*can end in a sphere"),
        ("[0, 3]", "[3, 0]", "line 5: count is a number"),
        ("[0, 3]", "2.5", "line 5: '2.5' is not a whole number"),
        ("[0, 3]", "1000", "line 2: .*at most 1,000"),
        ("0.7, ball: 0.3", "0, ball: 0", "line 10: .*above 0"),
        ("ball: 0.3", "tower: 0.3", "line 6: rule 'tower' contains itself; bound it with 'depth:'"),
        ("    or:", "\tor:", "line 10: .*tabs"),
        ("{gap: 0.25}", "!!python/object:os.system {}", "line 16: .*no tag"),
        ("energy:", "version: 2\nenergy:", "line 15: format version 2 is newer"),
        ("energy:", "vocabulary:\n  colors:\n    red: [300, 0, 0]\nenergy:", "line 17: red"),
        ("energy:", "look:\n  lamps:\n    a: {position: [1, 1, 1], watts: 3}\nenergy:", "line 17: unknown key 'watts'"),
        ("size: small", "size: {given: color}, color: {given: size}", "line 14: attributes depend on each other"),
    ],
)
def test_a_mistake_names_its_line(old, new, message):
    with pytest.raises(SceneforgeError, match=f"^mine, {message}"):
        parse_grammar(CLEAN.replace(old, new), "mine")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0: &a0 [x, x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40)), "expands to more"),
        ("a: &a [*a]", "before the end of its anchor"),
        ("a: " + "[" * 100_000, "levels deep|nesting depth"),
        ("#" * 1_000_001, "at most 1,000,000 characters"),
        ("rules: {scene: {and: [scene], depth: 5}}", "never ends"),
        ("rules: {scene: {or: [{and: [scene, scene]}, {and: []}], depth: 40}}", "more than 100,000 nodes"),
        (
            "rules:\n" + "".join(f" r{k}: {{and: [r{k + 1}]}}\n" for k in range(500)) + " r500: {object: }\nstart: r0",
            "deep",
        ),
        ("", "not a grammar"),
    ],
    ids=range(8),
)
def test_limits(text, message):
    with pytest.raises(SceneforgeError, match=message):
        parse_grammar(text)


def test_extends_merges_by_key_and_follows_paths_only_from_files(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: clevr\nvocabulary: {colors: {pink: [255, 99, 99], gray: null}}")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nrequire: {gap: 0.5}")
    grammar = load_grammar(tmp_path / "mine.yaml")
    assert (grammar.name, grammar.require.gap, grammar.require.margin) == ("mine", 0.5, 0.4)
    assert set(grammar.vocabulary.colors) ^ set(load_grammar("clevr").vocabulary.colors) == {"pink", "gray"}
    with pytest.raises(SceneforgeError, match="unknown grammar"):
        parse_grammar(f"extends: {tmp_path / 'base.yaml'}")
    (tmp_path / "base.yaml").write_text("extends: mine.yaml")
    with pytest.raises(SceneforgeError, match="in a circle"):
        load_grammar(tmp_path / "mine.yaml")


def test_the_digest_follows_meaning():
    assert parse_grammar("name: other\nextends: clevr").digest == load_grammar("clevr").digest
    assert len({load_grammar(name).digest for name in bundled_grammars()}) == len(bundled_grammars())


def test_networkx():
    network = to_networkx(parse_grammar(CLEAN))
    assert network["cap"]["block"][0]["probability"] == pytest.approx(0.7)
    assert network.nodes["tower"]["relations"] == ["top on base"]
    assert network.nodes["block"]["material"] == {"rubber": 0.75, "metal": 0.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vocabulary: {colors: {grey: null}}", "unknown name 'grey'; did you mean 'gray'"),
        ("vocabulary:\n  colors:\n    orange: #ff8800", r"'orange' has no value; a colour is \[R, G, B\]"),
        ("vocabulary:\n  colors:\n    red: #ff0000", "'red' has no value"),
        ("vocabulary: {colors: {orange: '#ff8800'}}", "orange: a colour is"),
        ("require:\n  gap:", "'gap' has no value; null removes an entry"),
        ("require: {gpa: null}", "unknown key 'gpa'; did you mean 'gap'"),
        ("energy: {relaton: null}", "did you mean 'relation'"),
        ("camera: {jiter: null}", "did you mean 'jitter'"),
        ("lights: {jiter: null}", "did you mean 'jitter'"),
        ("look: {snu: null}", "did you mean 'sun'"),
        ("look: {lamps: {key: {powr: null}}}", "did you mean 'power'"),
        ("camera: {position: [7, -6, 0.4]}", "must stay above the ground"),
        ("rules: {items: {object: {color: red}}}", "'items' replaces no inherited rule.*did you mean 'item'"),
        ("rules: {scene: {repeat: item, count: 2}, itme: {object: }}", "did you mean 'item'"),
        ("rules: {main: {repeat: cube, count: 2}, cube: {object: }}", "'main' replaces .* choose from scene, item"),
    ],
)
def test_a_change_to_a_base_that_would_do_nothing_is_refused(text, message):
    with pytest.raises(SceneforgeError, match=rf"^mine, line \d: .*{message}"):
        parse_grammar(f"extends: clevr\n{text}", "mine")


def test_null_gives_an_inherited_key_its_default():
    grammar = parse_grammar("extends: clevr\nrequire: {gap: null}\nlook: {sun: null}")
    assert (grammar.require.gap, grammar.require.margin, grammar.look.sun) == (0, 0.4, None)


def test_a_scene_file_is_no_grammar(tmp_path):
    (tmp_path / "scenes.json").write_text('{"info": {}, "scenes": [{"objects": [{"3d_coords": [0, 0, 1]}]}]}')
    with pytest.raises(SceneforgeError, match="holds scenes, not a grammar; `render`"):
        load_grammar(tmp_path / "scenes.json")


def test_spare_rules_and_new_starts_are_allowed_under_extends():
    assert "spare" in parse_grammar("extends: clevr\nrules: {item: {object: }, spare: {object: }}").rules
    assert parse_grammar("extends: clevr\nstart: items\nrules: {items: {repeat: item, count: 2}}").start == "items"


def test_a_view_from_above_does_not_inherit_a_jitter_that_spins_it():
    with pytest.raises(SceneforgeError, match=r"line 2: .* spins the image; add 'jitter: 0'"):
        parse_grammar("extends: clevr\ncamera: {position: [0, 0, 12]}")
    assert parse_grammar("extends: clevr\ncamera: {position: [0, 0, 12], jitter: 0}").camera.right_xy == (1, 0)
    assert parse_grammar("extends: clevr\ncamera: {position: [0, -5, 12]}").camera_jitter == (0.5, 0.5, 0.5)
