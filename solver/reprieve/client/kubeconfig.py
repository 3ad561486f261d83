"""Works out which server to ask and as whom, from kubeconfig files or from a pod's service account."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel

from reprieve.reading.files import blamed_on
from reprieve_models import InputError
from reprieve_models.record import Text

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_LISTS = ("clusters", "contexts", "users")
_EXPECTED = "expected a kubeconfig, with lists of named clusters, contexts and users"


def _beside_its_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path)


def _program(command: str, info: ValidationInfo) -> str:
    """A bare name is looked up on the PATH."""
    return os.fspath(Path(info.context or "", command)) if "/" in command else command


_File = Annotated[Path, AfterValidator(_beside_its_file)]


class _KubeconfigPart(BaseModel):
    """A part of a kubeconfig, whose keys are written with hyphens."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        coerce_numbers_to_str=True,
        defer_build=True,
        frozen=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: object) -> object:
        """kubectl writes `null` or `""` for what is not set."""
        if not isinstance(fields, Mapping):
            return fields
        return {name: value for name, value in fields.items() if value not in (None, "")}

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        """Show no field in `repr`, since most are secret."""
        yield from ()


class Named(_KubeconfigPart):
    """An entry in a kubeconfig's list of environment variables or of extensions."""

    name: str
    value: Text = ""
    extension: Any = None


class Server(_KubeconfigPart):
    """A `cluster` entry of a kubeconfig: the address of an API server, and how to trust it."""

    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: _File | None = None
    certificate_authority_data: Base64Bytes = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Named, ...] = ()

    def authority(self) -> bytes:
        return contents(self.certificate_authority_data, self.certificate_authority)


class PlugIn(_KubeconfigPart):
    """The `exec` section of a kubeconfig's user: a program that issues credentials."""

    model_config = ConfigDict(alias_generator=to_camel)

    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: Annotated[str, AfterValidator(_program)]
    args: tuple[Text, ...] = ()
    env: tuple[Named, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class Provider(_KubeconfigPart):
    """The `auth-provider` section of a kubeconfig's user. Only a stored OIDC token is used."""

    name: str
    config: dict[str, Text] = {}


class User(_KubeconfigPart):
    """A `user` entry of a kubeconfig: credentials, and whom to impersonate."""

    token: str = ""
    token_file: _File | None = Field(None, alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: _File | None = None
    client_certificate_data: Base64Bytes = b""
    client_key: _File | None = None
    client_key_data: Base64Bytes = b""
    exec: PlugIn | None = None
    auth_provider: Provider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[Text, ...]] = {}


class _Context(_KubeconfigPart):
    cluster: str
    user: str = ""
    namespace: str = "default"


class ResolvedContext(NamedTuple):
    """A context of a kubeconfig, with the server and the user that it names looked up."""

    server: Server
    user: User
    namespace: str
    origin: str


@dataclass(frozen=True)
class Login:
    """The cluster that the user asked for. Nothing is read unless one of the first four is given."""

    kubeconfig: str | None = None
    context: str | None = None
    in_cluster: bool = False
    current: bool = False
    """Take kubectl's current context, where nothing else is named."""
    as_user: str | None = None
    as_groups: Sequence[str] = ()

    def target(self) -> ResolvedContext:
        is_named = self.kubeconfig is not None or self.context is not None
        if (is_named and self.in_cluster) or not (is_named or self.in_cluster or self.current):
            raise InputError("name the cluster: with --kubeconfig or --context, or else with --in-cluster")
        found = _service_account() if self.in_cluster else self._merged().target(self.context)
        acting = {"as_user": self.as_user, "as_groups": tuple(self.as_groups)}
        return found._replace(user=found.user.model_copy(update={k: v for k, v in acting.items() if v}))

    def contexts(self) -> list[str]:
        return self._merged().names("contexts")

    def _merged(self) -> "_Merged":
        if self.kubeconfig is not None:
            return _Merged([Path(self.kubeconfig).expanduser()])
        named = [each for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
        files = [Path(each).expanduser() for each in dict.fromkeys(named or ["~/.kube/config"])]
        return _Merged([each for each in files if os.path.exists(each)] or files[:1])  # noqa: PTH110


_S = TypeVar("_S", bound=_KubeconfigPart)


class _Merged:
    """Several kubeconfig files, merged as kubectl merges them.

    The first file to set the current context wins, and so does the first to define a name.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        self._origin = f"kubeconfig {os.pathsep.join(map(str, files))}"
        self._current = ""
        self._defined: dict[tuple[str, str], tuple[Path, object]] = {}
        for file in files:
            with blamed_on(f"kubeconfig {file}"):
                self._add(file)

    def _add(self, file: Path) -> None:
        try:
            fields: Any = next(filter(None, yaml.safe_load_all(file.read_bytes())), {})
            self._current = self._current or str(fields.get("current-context") or "")
            for plural in _LISTS:
                for each in fields.get(plural) or ():
                    self._defined.setdefault((plural, str(each["name"])), (file, each.get(plural[:-1]) or {}))
        except yaml.MarkedYAMLError as error:
            # The parser's own message quotes the line, which may hold a token.
            line = error.problem_mark and error.problem_mark.line + 1
            raise InputError("not valid YAML", object=f"line {line}") from None
        except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError, RecursionError):
            raise InputError(_EXPECTED) from None

    def names(self, plural: str) -> list[str]:
        return [name for each, name in self._defined if each == plural]

    def target(self, wanted: str | None) -> ResolvedContext:
        name, known = self._current if wanted is None else wanted, self.names("contexts")
        if not self._defined:
            raise InputError(_EXPECTED, file=self._origin)
        if name not in known:
            fault = f"there is no context {name!r}" if name else "no context is current, so give --context"
            raise InputError(f"{fault}; it has {', '.join(known) or 'none'}", file=self._origin)
        context = self._section("contexts", name, _Context)
        for plural, other in (("clusters", context.cluster), ("users", context.user)):
            if other and other not in self.names(plural):
                fault = f"context {name!r} names {other!r}, which is not among its {plural}"
                raise InputError(fault, file=self._origin)
        user = self._section("users", context.user, User) if context.user else User.model_validate({})
        return ResolvedContext(
            self._section("clusters", context.cluster, Server), user, context.namespace, self._origin
        )

    def _section(self, plural: str, name: str, model: type[_S]) -> _S:
        file, fields = self._defined[plural, name]
        try:
            return model.model_validate(fields, context=file.absolute().parent)
        except ValidationError as error:
            # The usual message quotes the value, which may be a secret.
            fault = error.errors()[0]
            field, owner = ".".join(map(str, fault["loc"])), f"{plural[:-1]} {name!r}"
            if fault["type"] == "missing":
                raise InputError(f"{owner} has no {field}", file=f"kubeconfig {file}") from None
            raise InputError(fault["msg"], file=f"kubeconfig {file}", object=owner, field=field) from None


def contents(data: bytes, file: Path | None) -> bytes:
    """A kubeconfig gives each key or certificate either in place or as a file."""
    if data or file is None:
        return data
    with blamed_on(str(file)):
        return file.read_bytes()


def _service_account() -> ResolvedContext:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{each}") for each in ("HOST", "PORT"))
    if not host or not port:
        raise InputError(
            "this is not a pod: KUBERNETES_SERVICE_HOST and _PORT are not both set", field="--in-cluster"
        )
    address = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    server = Server.model_validate({"server": address, "certificate-authority": SERVICE_ACCOUNT / "ca.crt"})
    file = SERVICE_ACCOUNT / "namespace"
    namespace = file.read_text().strip() if file.is_file() else "default"
    user = User.model_validate({"tokenFile": SERVICE_ACCOUNT / "token"})
    return ResolvedContext(server, user, namespace, "--in-cluster")
