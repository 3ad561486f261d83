"""The kubectl plug-in, which runs the same commands on kubectl's current context and namespace."""

import io
import os
import shlex
import sys
from contextlib import redirect_stdout, suppress

from reprieve import cli
from reprieve.cli.names import PLUGIN

_COMPLETE = "_KUBECTL_REPRIEVE_COMPLETE"
_WITH_A_VALUE = ("-n", "--namespace", "--context", "--kubeconfig", "--as", "--as-group")
_FILES_TOO, _NO_FILES = ":0", ":4"
"""The last line of a completion tells kubectl what else to offer."""


def main() -> None:
    sys.argv[1:] = _command_first(sys.argv[1:])
    is_for_the_shell = _COMPLETE in os.environ or any(each.endswith("-completion") for each in sys.argv[1:2])
    cli.main(PLUGIN if is_for_the_shell else "kubectl reprieve", PLUGIN)


def complete() -> None:
    """kubectl runs this with the words after `reprieve`. The last is the one to complete."""
    *done, last = sys.argv[1:] or [""]
    words = [PLUGIN, *_command_first(done), last]
    os.environ.update(
        {_COMPLETE: "complete_bash", "COMP_WORDS": shlex.join(words), "COMP_CWORD": str(len(words) - 1)}
    )
    with redirect_stdout(offered := io.StringIO()), suppress(SystemExit):
        cli.app(prog_name=PLUGIN, obj=PLUGIN)
    found = offered.getvalue().split()
    print(*found, _NO_FILES if found else _FILES_TOO, sep="\n")


def _command_first(words: list[str]) -> list[str]:
    """kubectl takes `-n vision` before the command as well as after it."""
    at = 0
    while at < len(words) and (words[at] == "-A" or words[at].partition("=")[0] in _WITH_A_VALUE):
        at += 2 if words[at] in _WITH_A_VALUE else 1
    return [*words[at : at + 1], *words[:at], *words[at + 1 :]]
