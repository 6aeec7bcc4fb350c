"""Settings: TOML decoded into frozen, typed structs that reject unknown keys.

>>> class Training(Settings):
...     epochs: int = 5
>>> apply_overrides(Training(), parse_overrides(["epochs=2"]))
Training(epochs=2)
"""

import json
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

import msgspec

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.text import StrPath, read_text

MAX_SETTINGS_CHARACTERS = 1_000_000
FORMAT_VERSION = 1


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base class of each stage's settings. Subclass it with `frozen=True, kw_only=True`.

    Declare a field's range with `msgspec.Meta`. For a constraint on several fields, raise `VocabkitError`
    in `__post_init__`.

    Attributes:
        EXCLUDED_FROM_FINGERPRINT: The settings that cannot affect the result, and may change on resuming.
        VERSION_1_DEFAULTS: For each setting whose default is new or has changed, the value that jobs of
            format version 1 used.
    """

    EXCLUDED_FROM_FINGERPRINT: ClassVar[frozenset[str]] = frozenset()
    VERSION_1_DEFAULTS: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Return a stored job's settings under the current names. Override it to rename or remove one."""
        return stored


def find_settings(source: StrPath, builtin_directory: Path) -> Path:
    """Return `source` if it is a file, or else the TOML file of that name in `builtin_directory`."""
    if Path(source).is_file():
        return Path(source)
    builtins = {path.stem: path for path in builtin_directory.glob("*.toml")}
    if str(source) in builtins:
        return builtins[str(source)]
    raise VocabkitError(f"{source}: no such file, and not one of the built-in {', '.join(sorted(builtins))}")


def load_settings[S: Settings](
    settings_type: type[S], source: StrPath, builtin_directory: Path, *, encoding: str | None = None
) -> S:
    """Read and validate a settings file.

    Args:
        settings_type: The struct to decode into.
        source: A TOML file, a `.json` file, or the name of a built-in file.
        builtin_directory: The directory of the built-in TOML files.
        encoding: The file's encoding if it is not UTF-8; None detects it.

    Raises:
        VocabkitError: The file is missing, empty, malformed or of a newer version, or a value is invalid.
    """
    path = find_settings(source, builtin_directory)
    parse = json.loads if path.suffix.lower() == ".json" else tomllib.loads
    try:
        values = parse(read_text(path, MAX_SETTINGS_CHARACTERS, encoding=encoding))
    except (ValueError, RecursionError) as error:
        raise VocabkitError(f"{path}: {summarize_error(error)}") from None
    if not values:  # a failed copy leaves an empty file, which would silently select every default
        raise VocabkitError(f"{path}: contains no settings")
    # A file without `format_version` is of version 1, also in later releases.
    version = values.pop("format_version", 1) if isinstance(values, dict) else 1
    if version != FORMAT_VERSION:
        raise VocabkitError(f"{path}: format version {version} is unknown to this vocabkit; upgrade it")
    return decode_settings(settings_type, values, str(source))


def decode_settings[S: Settings](settings_type: type[S], values: Any, location: str) -> S:
    """Convert built-in `values` to `settings_type`. An error message starts with `location`."""
    try:
        settings = msgspec.convert(values, settings_type, strict=False)
    except (msgspec.ValidationError, VocabkitError):
        raise VocabkitError(f"{location}: {_describe_error(settings_type, values)}") from None
    _raise_if_not_finite(to_builtins(settings), location)
    return settings


def validate_settings[S: Settings](settings: S) -> S:
    """Validate settings that were built in Python, since a constructor checks neither types nor ranges."""
    return apply_overrides(settings, {}, "settings")


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `--set key=value`. A value is TOML, or else a string, so that paths need no quotes."""
    overrides = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator or not key.strip():
            raise VocabkitError(f"--set {assignment}: expected key=value, such as seed=1")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            value = {"true": True, "false": False, "none": None}.get(text.lower(), text)
        overrides[key.strip()] = value
    return overrides


def apply_overrides[S: Settings](settings: S, overrides: Mapping[str, Any], location: str = "--set") -> S:
    """Return a validated copy of `settings` with `overrides`, whose keys may be dotted: `phases.0.steps`."""
    return decode_overrides(type(settings), to_builtins(settings), overrides, location)


def decode_overrides[S: Settings](
    settings_type: type[S], values: dict[str, Any], overrides: Mapping[str, Any], location: str
) -> S:
    """Apply `overrides` to built-in `values` in place, and convert the result to `settings_type`."""
    for key, value in overrides.items():
        try:
            _set_nested_value(values, key, value)
        except (AttributeError, IndexError, TypeError, ValueError):
            raise VocabkitError(f"{location}: there is no setting '{key}'") from None
    return decode_settings(settings_type, values, location)


def get_defaults(settings_type: type[Settings]) -> dict[str, Any]:
    """Return the default of each setting that has one."""
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in msgspec.structs.fields(settings_type)
        if not field.required
    }


def migrate_settings(settings_type: type[Settings], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return `stored` under the current names. A missing setting gets the value that the job used."""
    values: dict[str, Any] = to_builtins({**get_defaults(settings_type), **settings_type.VERSION_1_DEFAULTS})
    return values | settings_type.migrate(dict(stored))


def decode_stored_settings[S: Settings](
    settings_type: type[S], stored: Mapping[str, Any], location: str
) -> S:
    """Decode the settings of a manifest of any format version."""
    return decode_settings(settings_type, migrate_settings(settings_type, stored), location)


def apply_version_1_defaults[S: Settings](settings: S, stored: Mapping[str, Any] | None = None) -> S:
    """Give each setting that is at its current default the default of format version 1.

    With `stored`, only the settings for which that job used the version 1 default are changed.
    """
    old_defaults = to_builtins(settings.VERSION_1_DEFAULTS)
    defaults = to_builtins(get_defaults(type(settings)))
    values = to_builtins(settings)
    stored_values = old_defaults if stored is None else migrate_settings(type(settings), stored)
    overrides = {
        name: old_default
        for name, old_default in old_defaults.items()
        if values[name] == defaults[name] and stored_values[name] == old_default
    }
    return apply_overrides(settings, overrides, "the stored settings")


def get_fingerprint_settings(value: Any) -> Any:
    """Return the settings that identify a job: all that can affect its result, defaults included.

    >>> class Training(Settings):
    ...     EXCLUDED_FROM_FINGERPRINT = frozenset({"workers"})
    ...     epochs: int = 5
    ...     seed: int = 0
    ...     workers: int = 1
    >>> settings = Training(seed=1, workers=8)
    >>> get_fingerprint_settings(settings), get_non_default_settings(settings)
    ({'epochs': 5, 'seed': 1}, {'seed': 1})
    """
    return _select_settings(value, include_defaults=True)


def get_non_default_settings(value: Any) -> Any:
    """Return those of `get_fingerprint_settings` that differ from their defaults, to describe a job."""
    return _select_settings(value, include_defaults=False)


def to_builtins(value: Any) -> Any:
    """Convert structs, tuples and paths to the dicts, lists and strings of JSON."""
    return json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=os.fspath)))


def _set_nested_value(container: Any, dotted_key: str, value: Any) -> None:
    *parents, leaf = dotted_key.split(".")
    for parent in parents:
        if isinstance(container, dict) and container.get(parent) is None:
            container[parent] = {}
        container = container[int(parent) if isinstance(container, list) else parent]
    key: Any = int(leaf) if isinstance(container, list) else leaf
    current_value = container[key] if isinstance(container, list) else container.get(key)
    if isinstance(current_value, list) and not isinstance(value, list | tuple):
        value = [item for item in value.split(",") if item] if isinstance(value, str) else [value]
    container[key] = value


def _select_settings(value: Any, include_defaults: bool) -> Any:
    if isinstance(value, Settings):
        omitted = {} if include_defaults else _select_settings(get_defaults(type(value)), include_defaults)
        return {
            name: item
            for name, item in _select_settings(msgspec.structs.asdict(value), include_defaults).items()
            if name not in value.EXCLUDED_FROM_FINGERPRINT and (name not in omitted or item != omitted[name])
        }
    if isinstance(value, Mapping):
        return {key: _select_settings(item, include_defaults) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_select_settings(item, include_defaults) for item in value]
    return to_builtins(value)


def _raise_if_not_finite(value: Any, location: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise VocabkitError(f"{location}: {value} is not a finite number")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _raise_if_not_finite(item, f"{location}: {key}")


def _describe_error(annotation: Any, value: Any, key_path: str = "") -> str | None:
    """Describe the innermost invalid part of `value`, with the valid choices. None means that it is valid."""
    try:
        msgspec.convert(value, annotation, strict=False)
        return None
    except (msgspec.ValidationError, VocabkitError) as error:
        message = str(error)
    for member in _flatten_union(annotation):
        children: list[tuple[Any, Any, str]] = []
        if get_origin(member) is Literal:
            message += f"; choose from {', '.join(map(str, get_args(member)))}"
        elif get_origin(member) is dict and isinstance(value, dict):
            children = [(get_args(member)[1], item, f".{key}") for key, item in value.items()]
        elif get_origin(member) is tuple and isinstance(value, list):
            children = [(get_args(member)[0], item, f"[{index}]") for index, item in enumerate(value)]
        elif hasattr(member, "__struct_fields__") and isinstance(value, dict):
            field_types = {field.name: field.type for field in msgspec.structs.fields(member)}
            if unknown_names := [str(name) for name in value if name not in field_types]:
                matches = get_close_matches(unknown_names[0], field_types, n=1)
                hint = f"did you mean '{matches[0]}'?" if matches else f"choose from {', '.join(field_types)}"
                message = f"unknown setting '{unknown_names[0]}'; {hint}"
            else:
                children = [(field_types[name], item, f".{name}") for name, item in value.items()]
        for child_type, child, suffix in children:
            if child_message := _describe_error(child_type, child, key_path + suffix):
                return child_message
    return f"{key_path.lstrip('.')}: {message}" if key_path else message


def _flatten_union(annotation: Any) -> list[Any]:
    """Return the members of a union, without their `Annotated` metadata."""
    if get_origin(annotation) is Annotated:
        return _flatten_union(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [leaf for member in get_args(annotation) for leaf in _flatten_union(member)]
    return [annotation]
