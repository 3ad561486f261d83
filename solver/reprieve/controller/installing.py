"""Prints the manifests that the controller needs in the cluster. The Helm chart links to the same files."""

import re
from importlib.resources import files

from reprieve_models import InputError
from reprieve_models.control import Mode


def manifests(mode: Mode, namespace: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise InputError(f"{namespace!r} is not the name of a namespace", field="--namespace")
    names = ["namespace", "account", *(["acting"] if mode == "act" else [])]
    texts = (files(__package__).joinpath("manifests", f"{name}.yaml").read_text("utf-8") for name in names)
    return "---\n".join(texts).replace("NAMESPACE", f'"{namespace}"')
