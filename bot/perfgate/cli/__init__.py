"""The command line: one module for each command, with arguments in and an exit code out.

These modules import the rest of perfgate inside their functions, which keeps `--help` fast.
"""

from perfgate.cli.app import main
