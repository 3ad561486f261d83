"""What a view needs of the page that it writes on, which is the terminal or a Markdown comment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from reprieve.common.wording import printable

if TYPE_CHECKING:
    from reprieve_models import Notice

WORDS: ContextVar[Callable[[str], str]] = ContextVar("words", default=str)
"""Rewords the views' own text, once a command has read a cluster of plain queues and jobs."""


def shown(text: str) -> str:
    return printable(WORDS.get()(text))


class Writer(ABC):
    """A page of paragraphs, lists and tables. A style is any of `bold`, `dim` and one colour's name."""

    @abstractmethod
    def say(self, text: str = "", style: str = "", indent: int = 0) -> None:
        """Write a paragraph."""

    @abstractmethod
    def item(self, bullet: str, text: str, style: str = "", indent: int = 0) -> None:
        """Write a paragraph that hangs from a bullet."""

    @abstractmethod
    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Write a table. A heading that starts with `>` aligns its column to the right."""

    def paragraph(self, text: str, style: str = "") -> None:
        """Write a paragraph after an empty line."""
        self.say()
        self.say(text, style)

    def heading(self, text: str) -> None:
        self.paragraph(text, "bold")

    def section(self, title: str, items: Iterable[str]) -> None:
        """Write a list under a heading, or nothing if the list is empty."""
        for position, text in enumerate(items):
            if not position:
                self.heading(title)
            self.item("-", text, indent=2)

    def warn(self, warnings: Iterable["Notice"]) -> None:
        for each in warnings:
            self.say(f"Warning: {each.message}", "bold red" if each.code == "internal-error" else "yellow")
