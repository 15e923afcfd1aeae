import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import sceneforge as sf
from sceneforge.errors import public

SCENE = sf.compose([("large red metal cube", (0, 0))])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.trace([SCENE]), r"trace: `graph` takes ParseGraph, not list of ParseGraph; take one scene"),
        (lambda: sf.edit_graph("scenes.json", "remove cube"), "`graph` takes ParseGraph, not str"),
        (lambda: sf.edit_graph(SCENE, Path("steps.txt")), "`script` takes str or list of str, not .*Path"),
        (lambda: sf.sample("clevr", 1, where=[["cube"]]), "`where` takes str or list of str, not .* of list"),
        (lambda: sf.sample({"extends": "clevr"}, 1), "`grammar` takes str or PathLike or Grammar, not dict"),
        (lambda: sf.Sampler("clevr", seed=1.5), "Sampler: `seed` takes int, not float"),
        (lambda: sf.infer(SCENE, "clevr"), "`grammar` takes"),
        (lambda: sf.write_scenes([SCENE], "scenes.json"), "`path` takes str or PathLike"),
        (lambda: sf.write_image("a.jpg", np.zeros((4, 4, 3))), "array of uint8.* not float64"),
        (lambda: sf.load_grammar("extends: clevr\n" * 99), "parse_grammar reads its text"),
    ],
)
def test_an_argument_of_a_wrong_kind_is_named(call, message):
    with pytest.raises(sf.SceneforgeError, match=message):
        call()


def test_none_means_the_default_and_a_name_stands_for_its_grammar():
    assert list(sf.sample("clevr", 2, seed=0, where=None, split=None)) == list(sf.sample(Path("clevr"), 2, seed=0))
    assert list(sf.to_networkx("towers")) == list(sf.to_networkx(sf.load_grammar("towers")))


def test_a_fault_of_our_own_is_not_blamed_on_the_arguments():
    @public
    def broken(number: int, share: float) -> None:
        raise TypeError("ours")

    with pytest.raises(TypeError, match="ours"):
        broken(np.int64(1), 1)


@pytest.mark.parametrize("name", [name for name in sf.__all__ if name.islower()])
def test_every_function_pickles_and_refuses_nonsense(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = getattr(sf, name)
    assert pickle.loads(pickle.dumps(function)) is function
    parameters = list(inspect.signature(function).parameters.values())
    with pytest.raises(sf.SceneforgeError):
        function(*[object()] * max(sum(p.default is p.empty for p in parameters), 1))
