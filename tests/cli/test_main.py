import inspect

import pytest

from sceneforge import datasets
from sceneforge.cli.commands import datasets as commands


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "clevr", "-o", "x"], "Missing option '-n'"),
        (["generate", "clevr", "-n", "many", "-o", "x"], "Invalid value for '-n'"),
        (["genrate"], "No such command"),
        (["render", "absent.json", "-o", "x"], "absent.json: No such file"),
    ],
)
def test_a_mistake_is_one_line_with_status_2(cli, arguments, message):
    status, _, said = cli(*arguments)
    assert status == 2 and message in said and said.count("\n") == 1


def test_help_and_version(cli):
    assert "generate" in cli()[1] and cli("render", "--help")[0] == 0 and cli("--version")[1][0].isdigit()


@pytest.mark.parametrize("name", ["generate", "sample", "render"])
def test_a_command_has_the_options_and_defaults_of_its_function(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (commands, datasets))
    assert set(ours) ^ set(theirs) == {"quiet", "progress"}
    assert all((ours[key].default or None) == (theirs[key].default or None) for key in set(ours) - {"quiet", "output"})
