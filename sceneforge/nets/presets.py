"""Named configurations with overrides."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec
import yaml

from sceneforge.errors import SceneforgeError, unknown


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every configuration: immutable, typed, nestable and stored as JSON."""


AnyConfig = TypeVar("AnyConfig", bound=Config)


def resolve_preset(presets: Mapping[str, AnyConfig], name: str, overrides: Iterable[str] = ()) -> AnyConfig:
    """The preset called `name`, changed by overrides such as `schedule.steps=500` or `model.widths=[16,32]`.

    A group of settings can only be switched off, as in `styles=null`.
    """
    if name not in presets:
        raise unknown("preset", name, presets)
    config = presets[name]
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals:
            raise SceneforgeError(f"setting {override!r}: expected KEY=VALUE")
        tree = node = msgspec.to_builtins(config)
        settings = flattened(tree)
        if key not in settings and not (text == "null" and any(known.startswith(f"{key}.") for known in settings)):
            raise unknown("setting", key, settings)
        *parents, leaf = key.split(".")
        for parent in parents:
            node = node[parent]
        try:
            node[leaf] = text if isinstance(node[leaf], str) else yaml.safe_load(text)
            config = msgspec.convert(tree, type(config), strict=False)
        except (yaml.YAMLError, msgspec.ValidationError) as error:
            raise SceneforgeError(f"setting {override!r}: {str(error).splitlines()[0]}") from None
    return config


def flattened(tree: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """The leaves of nested mappings under dotted keys."""
    leaves: dict[str, object] = {}
    for key, value in tree.items():
        leaves |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return leaves
