"""This module turns the bytes of a request into those of its reply. It runs in a worker process."""

import codecs
import json
import re
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from reprieve.cluster import from_objects, from_queues
from reprieve.contract.options import Options
from reprieve.contract.protections import parse_protections
from reprieve.reading.manifests import describe
from reprieve.service.questions import QUESTIONS, RequestBody
from reprieve_models import InputError

_T = TypeVar("_T")
_BLAMED = re.compile(r"(\w+)(\[\d+\])?(?=:)")
_UNION_ARM = re.compile(r"(?<=^objects)\.list\[any\]|(?<=^plan)\.(whole|bare)|(?<=\w)\.str(?=:)")
"""pydantic puts the name of the type that it tried into the path of a field."""


class Fault(BaseModel):
    """This is the body of a refusal, which says why the request was refused."""

    detail: str
    field: str | None = Field(None, description="The part of the request that is at fault")


class Reply(NamedTuple):
    """This is an HTTP status with its JSON body, in a form that can be sent between processes."""

    status: int
    body: bytes


class RefusalError(Exception):
    """This is raised to answer a request with an error status."""

    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.reply = Reply(status, json.dumps({"detail": detail[:2000], "field": field}).encode())


def reply_to(route: str, body: bytes, most_seconds: float) -> Reply:
    try:
        question = parsed(TypeAdapter(QUESTIONS[route]), body)
        return Reply(200, _answer(question, _options(question, most_seconds)).model_dump_json().encode())
    except RefusalError as refusal:
        return refusal.reply


def parsed(adapter: TypeAdapter[_T], body: bytes) -> _T:
    try:
        return adapter.validate_json(body.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        if fault["type"] == "json_invalid":
            raise RefusalError(400, f"the body must be JSON. {fault['msg']}") from None
        field = str(fault["loc"][0])[:200] if fault["loc"] else None
        raise RefusalError(422, _UNION_ARM.sub("", describe(error), 1), field) from None


def _options(question: RequestBody, most_seconds: float) -> dict[str, Any]:
    options = question.options()
    if "time_limit" in type(question).model_fields:
        asked = options.setdefault("time_limit", min(Options.time_limit, most_seconds))
        if asked > most_seconds:
            detail = f"time_limit: this server allows at most {most_seconds:g} seconds, not {asked:g}"
            raise RefusalError(413, detail, "time_limit")
    return options


def _answer(question: RequestBody, options: dict[str, Any]) -> BaseModel:
    """Call the library, and name the field at fault if it refuses.

    That is the field which the error starts with, or else the one that was being used at the time.
    """
    subject = "protections"
    try:
        options["protections"] = parse_protections(options.get("protections", ()))
        subject = "objects"
        if (question.objects is None) == (question.queues is None) or (question.objects and question.jobs):
            raise InputError("give either this field, or queues and jobs", field="objects")
        if question.objects is None:
            cluster = from_queues(
                question.queues or (), question.jobs or (), question.nodes or (), question.now
            )
        else:
            cluster = from_objects(question.objects, question.now, question.facts)
        subject = question.subject
        return type(question).function(cluster, **options)
    except InputError as error:
        blamed = _BLAMED.match(str(error))
        subject = f"{error.object.split()[0].lower()}s" if question.queues and error.object else subject
        field = blamed[0] if blamed and blamed[1] in type(question).model_fields else subject
        raise RefusalError(422, str(error), field) from None
