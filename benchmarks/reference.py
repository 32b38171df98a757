"""The manual's reference of flags and of functions, made from the code.

`python -m benchmarks.reference` writes docs/commands.md and docs/functions.md.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import typer

import qbench
from qbench.cli import app
from qbench.model.quantifier import Quantifier

DOCS = Path(__file__).parents[1] / "docs"
_SOURCE = "`nox -s docs` writes this page from the code."
_COMMANDS: Any = typer.main.get_command(app)
_CONTEXT = typer.Context(_COMMANDS)
_CHOICES = re.compile(r"[a-z-]+(\|[a-z-]+)+")  # as Typer shows a Literal
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?: .*\n?)+)", re.MULTILINE)


def _escaped(text: str) -> str:
    """Keep Markdown from reading emphasis or a table's bar into plain text."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"([*|])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    lines = [f"| `{name}` | {_escaped(' '.join(meaning.split()))} |" for name, meaning in rows]
    return "\n".join([f"| {heading} | Meaning |", "| --- | --- |", *lines])


def _flag(parameter: Any) -> tuple[str, str]:
    """Return a flag or argument as it is typed, and its help."""
    meaning = parameter.help or ""
    if choices := _CHOICES.search(parameter.get_help_record(_CONTEXT)[0]):
        meaning = f"One of `{choices[0].replace('|', '`, `')}`. {meaning}"
    if parameter.required:
        meaning += " Required."
    elif parameter.show_default and parameter.default not in (None, False):
        meaning += f" Default: {parameter.default}."
    if parameter.param_type_name == "argument":
        return parameter.name.upper() + ("..." if parameter.nargs < 0 else ""), meaning
    value = "" if parameter.is_flag else parameter.metavar or parameter.name.upper()
    return f"{', '.join(parameter.opts + parameter.secondary_opts)} {value}".strip(), meaning


def _command(name: str, command: Any, flags_of_run: list[tuple[str, str]]) -> Iterator[str]:
    """Yield a command's paragraphs. Its flags are grouped as in its help."""
    yield f"## qbench {name}"
    yield _escaped(inspect.cleandoc(command.help))
    examples = "".join(f"# {why}\n{line}\n" for why, line in command.examples.items())
    yield f"```sh\n{examples}```"
    parameters = command.params
    if name == "sweep":
        yield "It takes every option of [`run`](#qbench-run), and these:"
        parameters = [each for each in parameters if _flag(each) not in flags_of_run]
    panels: dict[str, list[tuple[str, str]]] = {}
    for each in parameters:
        kind = f"{each.param_type_name.capitalize()}s"
        panels.setdefault(each.rich_help_panel or kind, []).append(_flag(each))
    yield from (_table(heading, rows) for heading, rows in panels.items())


def commands() -> str:
    every = _COMMANDS.commands
    flags_of_run = list(map(_flag, every["run"].params))
    paragraphs = [
        "# Commands and flags",
        f"`qbench COMMAND --help` prints the same flags. {_SOURCE}",
        "Results go to standard output, and progress and warnings to standard error. A flag or "
        "setting that takes one value may be given only once. The exit status is 0 on success, 1 "
        "if a cell, a training or a write failed, 2 for bad usage or input, and 3 for a warning "
        "under `--strict`.",
    ]
    for name, command in every.items():
        paragraphs += _command(name, command, flags_of_run)
    return "\n\n".join(paragraphs) + "\n"


def _section(match: re.Match[str]) -> str:
    """Turn an indented section of a docstring into a table or a paragraph."""
    title, body = match.groups()
    if title not in ("Args", "Attributes"):
        return f"**{title}:** {_escaped(' '.join(body.split()))}\n"
    entries = re.split(r"\n(?=    \S)", body)
    rows = [" ".join(entry.split()).partition(": ")[::2] for entry in entries]
    rows = [(names.replace(", ", "`, `"), meaning) for names, meaning in rows]
    return _table("Argument" if title == "Args" else "Attribute", rows) + "\n"


def _described(thing: object) -> str:
    # Markdown would take an indented list for code.
    blocks = map(textwrap.dedent, (inspect.getdoc(thing) or "").split("\n\n"))
    return "\n\n".join(
        _SECTION.sub(_section, block).strip() if _SECTION.match(block) else _escaped(block)
        for block in blocks
    )


def _call(name: str, function: Callable[..., object]) -> str:
    """Return the signature without its types, whose aliases would unfold into whole lines."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    # A path's repr names the platform.
    signature = re.sub(r"\w*Path\((.*?)\)", r"\1", str(inspect.Signature(parameters)))
    return f"`{name}{signature}`"


def _entry(name: str, thing: object, level: str = "##") -> str:
    call = _call(name, thing) if inspect.isfunction(thing) else ""
    return "\n\n".join(filter(None, [f"{level} {name}", call, _described(thing)]))


def _members(owner: Any, prefix: str, module: str) -> Iterator[str]:
    """Yield the entries of what a class or module defines and does not hide."""
    for name, member in vars(owner).items():
        is_own = isinstance(member, property) or getattr(member, "__module__", "") == module
        if is_own and not name.startswith("_"):
            yield _entry(f"{prefix}.{name}", member, "###")


def functions() -> str:
    public = {name: getattr(qbench, name) for name in qbench.__all__ if name != "metrics"}
    functions_first = sorted(public, key=lambda name: (inspect.isclass(public[name]), name))
    paragraphs = [
        "# Python functions",
        "These names are public, and keep working in later releases. All other modules are "
        f"internal. [Using Python](python.md) has examples. {_SOURCE}",
        *(_entry(f"qbench.{name}", public[name]) for name in functions_first),
        _entry("Quantifier", Quantifier),
        *_members(Quantifier, "Quantifier", Quantifier.__module__),
        _entry("qbench.metrics", qbench.metrics),
        *_members(qbench.metrics, "metrics", qbench.metrics.__name__),
    ]
    return "\n\n".join(paragraphs) + "\n"


def pages() -> dict[Path, str]:
    return {DOCS / "commands.md": commands(), DOCS / "functions.md": functions()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
