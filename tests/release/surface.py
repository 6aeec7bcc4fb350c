"""Lists the public surface of the imported vocabkit: the Python API, the commands and the spaCy component."""

import inspect
import re
from importlib import import_module

import click
import msgspec

PACKAGES = (
    *("", ".corpus", ".vocab", ".terminology", ".report", ".embeddings"),
    *(".linking", ".pretrain", ".finetune", ".study"),
)
# Inherited from `tuple` and from the base class of settings.
INTERNAL_MEMBERS = {*dir(tuple), *dir(import_module("vocabkit.settings").Settings)}


def get_surface():
    """Return one entry per name. An entry ends in the name or in the index of a positional parameter."""
    from vocabkit.cli.main import cli

    entries = set()
    for package in PACKAGES:
        module = import_module(f"vocabkit{package}")
        for name in module.__all__:
            entries.update(_list_names(f"{module.__name__}.{name}", getattr(module, name)))
    context = click.Context(cli)
    for name in cli.list_commands(context):
        entries.update(_list_flags(f"$ {name}", cli.get_command(context, name)))
    import_module("vocabkit.linking.component")
    factory = import_module("spacy").registry.factories.get("vocabkit_linker")
    return entries | {f"vocabkit_linker({key}=)" for key in inspect.signature(factory).parameters}


def filter_documented(entries, pages):
    """Return the entries whose identifiers all occur in code spans or code blocks of `pages`."""
    code = " ".join(span for page in pages for span in re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL))
    words = {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code)}
    return sorted(entry for entry in entries if words.issuperset(re.findall(r"-*[^\W\d][\w-]*", entry)))


def _list_names(name, value):
    yield name
    if inspect.isfunction(value):
        yield from _list_parameters(name, value)
    elif inspect.isclass(value) and not issubclass(value, Exception):
        if issubclass(value, msgspec.Struct):
            yield from _list_fields(name, msgspec.inspect.type_info(value))
        for member in {*dir(value), *getattr(value, "__dataclass_fields__", ())} - INTERNAL_MEMBERS:
            if not member.startswith("_"):
                yield f"{name}.{member}"
                if inspect.isfunction(method := getattr(value, member, None)) or inspect.ismethod(method):
                    yield from _list_parameters(f"{name}.{member}", method)


def _list_parameters(name, function):
    parameters = [value for key, value in inspect.signature(function).parameters.items() if key != "self"]
    for index, parameter in enumerate(parameters):
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name}({index})"
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name}({parameter.name}=)"


def _list_fields(name, type_info, ancestors=()):
    """Yield the fields at every depth, and the values of each `Literal`. Structs may be recursive."""
    if any(type_info is ancestor for ancestor in ancestors):
        return
    yield from (f"{name}={value}" for value in getattr(type_info, "values", ()))
    for field in getattr(type_info, "fields", ()):
        yield f"{name}.{field.name}"
        yield from _list_fields(f"{name}.{field.name}", field.type, (*ancestors, type_info))
    nested_types = (getattr(type_info, key, None) for key in ("item_type", "value_type", "type"))
    for nested_type in filter(None, [*getattr(type_info, "types", ()), *nested_types]):
        yield from _list_fields(name, nested_type, ancestors)


def _list_flags(name, command):
    yield name
    for option in command.params:
        if isinstance(option, click.Option):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{name} {flag}"
                yield from (f"{name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
