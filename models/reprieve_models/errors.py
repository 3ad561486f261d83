"""The one error that callers are meant to catch."""


class InputError(ValueError):
    """The input cannot be used. The message names the file, the object and the field."""
