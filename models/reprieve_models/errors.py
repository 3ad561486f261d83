"""The one error that callers are meant to catch."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The error for input that cannot be used. Its message starts with the place of the fault.

    Attributes:
        file: The path as it was given, `standard input`, or the argument, such as `objects[3]`.
        object: The kind and the name, such as `Workload vision/train`, or a table's `line 7`.
        field: Such as `spec.podSets[0].count`, or the name of an argument or a flag.
    """

    def __init__(
        self,
        message: object = "",
        *more: object,
        file: str | None = None,
        object: str | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(": ".join([*filter(None, (file, object, field)), str(message)]), *more)
        self.file, self.object, self.field = file or None, object or None, field or None

    def about(
        self, *, file: str | None = None, object: str | None = None, field: str | None = None
    ) -> "InputError":
        """Note places that the message names in its own words, and return this error."""
        self.file, self.object, self.field = file or self.file, object or self.object, field or self.field
        return self

    def within(
        self, *, file: str | None = None, object: str | None = None, field: str | None = None
    ) -> "InputError":
        """Return this error with what surrounds it said first. The innermost places are the attributes."""
        outer = InputError(self, file=file, object=object, field=field)
        vars(outer).update((name, place) for name, place in vars(self).items() if place)
        return outer


@contextmanager
def located(
    *, file: str | None = None, object: str | None = None, field: str | None = None
) -> Iterator[None]:
    """Add a place to any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise error.within(file=file, object=object, field=field) from error
