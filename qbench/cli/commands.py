"""How the commands parse their flags and lay out their help.

The help is plain text, since Rich's would take longer to import than all the rest.
"""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

from qbench.base.notices import InputError
from qbench.cli.help import COMMAND_PANELS, EXAMPLES, FLAG_PANELS

_PYTHON_TYPE = re.compile(r" <(path|str|list\[Path\])>")  # Typer puts it after an argument's name


class Commands(TyperGroup):
    """`qbench` itself, whose help sorts the commands by the job that they serve."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in COMMAND_PANELS.items():
            summaries = [(self.commands[name].help or "").partition("\n\n")[0] for name in names]
            with formatter.section(title):
                formatter.write_dl(list(zip(names, summaries, strict=True)))


class Command(TyperCommand):
    """A command whose help has examples and panels, and which refuses a flag given twice."""

    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(name, **keywords)
        self.examples = EXAMPLES[name]
        panel_of_flag = {
            flag: title
            for title, flags in FLAG_PANELS.get(name, {}).items()
            for flag in flags.split()
        }
        parameters: list[Any] = self.params
        for parameter in parameters:
            parameter.rich_help_panel = panel_of_flag.get(parameter.opts[0])
        # The sort is stable, so the arguments, which are in no panel, keep their order.
        places = {flag: place for place, flag in enumerate(panel_of_flag)}
        parameters.sort(key=lambda parameter: places.get(parameter.opts[0], -1))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Of a flag that is given twice, the parser would keep the last value unsaid.
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            is_switch = getattr(flag, "is_flag", False) and not flag.secondary_opts
            if given.count(flag) > 1 and not flag.multiple and not is_switch:
                names = "/".join(flag.opts + flag.secondary_opts)
                raise InputError(f"{names} is given twice, but takes one value. Give it once.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples" if len(self.examples) > 1 else "Example"):
            for purpose, line in self.examples.items():
                formatter.write(f"  # {purpose}\n  {line}\n")  # unwrapped, to be pasted
        panels: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            kind = f"{parameter.param_type_name.capitalize()}s"
            title = getattr(parameter, "rich_help_panel", None) or kind
            if record := parameter.get_help_record(ctx):
                name, meaning = record
                panels.setdefault(title, []).append((_PYTHON_TYPE.sub("", name), meaning))
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)
