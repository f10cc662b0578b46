"""A flag for each filter of questions/filters.py."""

import inspect
from collections.abc import Callable, Container
from typing import Annotated, Any

import typer

from memtrace_analysis.questions.catalog import CHANGES
from memtrace_analysis.questions.filters import COMMA_SEPARATED, FILTERS, LISTS

Command = Callable[..., None]
_METAVARS = {"devices": "DEVICE", "size": "SIZE", "factor": "X", "text": "NAME", "names": "NAME", "dtypes": "DTYPE"}


def with_flags(names: Container[str]) -> Callable[[Command], Command]:
    """Give a command the flags of these filters, whose values it takes as `**filters`."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        flags = [_parameter(name) for name in FILTERS if name in names]
        vars(command)["__signature__"] = inspect.Signature([*own, *flags])  # which typer reads
        return command

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    spec = FILTERS[name]
    flag = "--" + (name.removesuffix("s") if name in LISTS else name).replace("_", "-")
    text = f"{spec.help} Values: {', '.join(spec.choices)}." if spec.choices else spec.help
    panel = "Changes to replay" if name in CHANGES else "Filters"
    kind: Any = (list[str] if name in LISTS | COMMA_SEPARATED else str) | None
    kind, metavar, default = (
        (bool, None, False) if spec.kind == "switch" else (kind, _METAVARS.get(spec.kind, "N"), None)
    )
    option = typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
