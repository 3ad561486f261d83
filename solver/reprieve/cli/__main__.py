"""Runs the `reprieve` command, for `python -m reprieve.cli`."""

from reprieve.cli import main

main()
