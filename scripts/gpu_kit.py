"""Print the packages that vocabkit needs beyond a GPU machine's own, from this environment's metadata."""

import tomllib
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# The machine also has their dependencies.
PREINSTALLED = "torch scikit-learn tensorboard matplotlib pandas pyarrow pytest hypothesis lxml pyyaml rich"
PREINSTALLED += " accelerate tokenizers safetensors hf-xet msgpack ninja psutil xxhash"
# Packed anyway, with its dependencies, since the machine's version is often too old.
ALWAYS_PACKED = "huggingface-hub"
UNUSED_EXTRAS = ("dev", "scispacy")
# Left out with their dependencies, for their size. `link` imports spaCy only for a mention with an assertion
# cue, and faiss only for a large index. It always reads negspacy's term lists, which do not import spaCy.
UNUSED_PACKAGES = ("spacy", "faiss-cpu")


def resolve_dependencies(requirements):
    """Return the names of `requirements` and of their transitive dependencies, except `UNUSED_PACKAGES`."""
    visited, pending = set(), list(map(Requirement, requirements))
    while pending:
        requirement = pending.pop()
        for extra in ("", *requirement.extras):
            name = canonicalize_name(requirement.name)
            if name in UNUSED_PACKAGES or (name, extra) in visited:
                continue
            visited.add((name, extra))
            for dependency in map(Requirement, requires(requirement.name) or ()):
                if not dependency.marker or dependency.marker.evaluate({"extra": extra}):
                    pending.append(dependency)
    return {name for name, _ in visited}


def main():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    requirements = list(project["dependencies"])
    for extra, extra_requirements in project["optional-dependencies"].items():
        if extra not in UNUSED_EXTRAS:
            requirements += extra_requirements
    required = resolve_dependencies(name for name in requirements if not name.startswith("vocabkit"))
    available = resolve_dependencies(PREINSTALLED.split()) - resolve_dependencies([ALWAYS_PACKED])
    print(*sorted(required - available - set(PREINSTALLED.split())))


if __name__ == "__main__":
    main()
