"""Writes proposed entries as a commented `models.yaml`."""

import re
from collections.abc import Sequence

import jinja2

from perfgate.render import environment
from perfgate.scaffold.discovery import Proposal
from perfgate.zoo.shapes import format_shape

_PLAIN = re.compile(r"[^\W\d][\w./-]*")
# What other YAML readers would take for a boolean or for nothing.
_KEYWORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


def format_zoo(proposals: Sequence[Proposal], pin_file: str | None = None) -> str:
    """`pin_file` is the one that says which ONNX Runtime the project uses, if any does."""
    templates = environment().overlay(loader=jinja2.PackageLoader("perfgate.scaffold"))
    templates.filters = {
        **templates.filters,
        "scalar": _scalar,
        "comment": _escaped,
        "shape": format_shape,
    }
    return templates.get_template("models.yaml.j2").render(
        models=[each for each in proposals if each.problem is None],
        unusable=[each for each in proposals if each.problem],
        pin_file=pin_file,
    )


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    quoted = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{_escaped(quoted)}"'


def _escaped(text: str) -> str:
    """The text on one line, with YAML's escapes for what cannot be printed."""
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)
