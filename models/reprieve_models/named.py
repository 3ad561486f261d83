"""The base of the plain objects. It stands apart from them, so that they are imported only when used."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reprieve_models.errors import InputError
from reprieve_models.record import Text


class Named(BaseModel):
    """A queue, a job or a node. A wrong field is an `InputError` that names the object and the field."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", use_attribute_docstrings=True)
    model_config |= ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)
    kind: ClassVar[str]
    name: Annotated[Text, Field(min_length=1)] = Field(kw_only=False)

    def __hash__(self) -> int:
        return hash(self.name)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with some fields changed. Unlike pydantic's own, it checks them."""
        return type(self)(**{**dict(self), **(update or {})})

    if not TYPE_CHECKING:

        def __init__(self, /, name: object = "", **fields: object) -> None:
            try:
                self.__pydantic_validator__.validate_python({"name": name, **fields}, self_instance=self)
            except ValidationError as error:
                fault, title = error.errors()[0], f"{self.kind} {name}".strip()
                message, field = fault["msg"].removeprefix("Value error, "), ".".join(map(str, fault["loc"]))
                raise InputError(message, object=title, field=field) from None
