"""The output formats of all commands, and the one place that writes an answer in them."""

import sys
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import partial
from typing import Annotated, Any, TextIO, TypeVar

import typer
from pydantic_core import to_json

from reprieve.cli.terminal import Terminal
from reprieve.common.outputs import Outputs

_Answer = TypeVar("_Answer")


class Format(StrEnum):
    """A value of `--output`. Where an option has the same name, as `--html` does, it writes a file."""

    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    CSV = "csv"
    HTML = "html"
    VICTIMS = "victims"


Writers = Mapping[Format, Callable[[_Answer, TextIO], object]]
"""A command's formats besides text, each with the function that writes an answer in it."""


def write_json(answer: object, stream: TextIO) -> None:
    print(
        to_json(answer, indent=2, ensure_ascii=True, by_alias=False, inf_nan_mode="null").decode(),
        file=stream,
    )


JSON_ONLY: Writers[Any] = {Format.JSON: write_json}


def output_option(writers: Writers[Any]) -> Any:
    """Return an `--output` that accepts text and the formats of these writers, and no other."""
    names = [each.value for each in (Format.TEXT, *writers)]

    def parse(text: str) -> Format:
        if text not in names:
            raise typer.BadParameter(f"{text!r} is not one of {', '.join(map(repr, names))}.")
        return Format(text)

    return typer.Option(
        "--output",
        "-o",
        metavar=f"[{'|'.join(names)}]",
        help="The format of standard output.",
        parser=parse,
        autocompletion=lambda: names,
    )


TextOrJson = Annotated[Format, output_option(JSON_ONLY)]


def write_answer(
    answer: _Answer,
    output: Format,
    show: Callable[[Terminal, _Answer], object],
    writers: Writers[_Answer] = JSON_ONLY,
    files: Outputs | None = None,
) -> None:
    """Write the files that options such as `--json` asked for, and then standard output."""
    if files:
        for name, write in writers.items():
            files.write(f"--{name}", partial(write, answer))
    if output is Format.TEXT:
        show(Terminal(), answer)
    else:
        writers[output](answer, sys.stdout)
