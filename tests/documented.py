"""Finds the code in a page of the docs, so that tests can run it."""

import re
import shlex


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands_in(text):
    """The words of each `vocabkit` or `torchrun` command in the shell blocks."""
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("vocabkit", "torchrun"))]
