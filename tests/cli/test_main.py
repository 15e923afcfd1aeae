import inspect

import pytest

import sceneforge
from sceneforge.cli import app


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


def test_the_help_starts_with_the_first_command_of_the_manual(cli):
    said = cli("--help")[1]
    assert said.index(" generate ") < said.index(" parse ") < said.index(" compress ") < said.index(" decompress ")


def test_each_command_has_the_options_and_defaults_of_its_function(cli):
    cli("--help")  # Loads the commands.
    commands = (c.callback for group in (app.app, app.train, app.evaluate) for c in group.registered_commands)
    named = {command.__name__: command for command in commands if command.__name__ in sceneforge.__all__}
    assert len(named) >= 15
    for name, command in named.items():
        ours, theirs = (inspect.signature(each).parameters for each in (command, getattr(sceneforge, name)))
        assert set(theirs) - set(ours) <= {"progress"}, name
        for key in set(ours) & set(theirs) - {"output"}:
            assert (ours[key].default or None) == (theirs[key].default or None), (name, key)
