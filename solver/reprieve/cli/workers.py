"""Declares the options of the long-running commands: which files are left out, and where the work is done."""

from typing import Annotated

from reprieve.cli.arguments import option

Exclude = Annotated[
    list[str] | None, option("GLOB", "Leave out these files or subfolders, such as overlays. Repeatable.")
]
Jobs = Annotated[
    int | None, option("N", "Local processes. [default: one for each core]", "--jobs", "-j", min=1)
]
Scheduler = Annotated[
    str | None, option("ADDRESS", "Work on this Dask cluster instead. Needs the extra `dask`.")
]
