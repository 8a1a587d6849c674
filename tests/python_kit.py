"""Runs scripts that import the Python package from this checkout."""

import os
import sys
import textwrap

from harness import ROOT, record, run

PYTHONS = [sys.executable, *filter(None, os.environ.get("TEST_PYTHONS", "").split(":"))]


def environment(**more):
    return {**os.environ, "PYTHONPATH": str(ROOT / "python"), **more}


def traced(folder, source, python=sys.executable, settings=()):
    """The trace of a script that prints the same, and no warning, when it is not recorded."""
    script = folder / "script.py"
    script.write_text("import wakeline\n" + textwrap.dedent(source))
    command = [python, "-W", "error", script]
    plain = run(*command, cwd=folder, env=environment())
    assert (plain.returncode, plain.stderr) == (0, "")
    trace = record(folder, *command, settings=["-q", "--sample-rate", "0", *settings], env=environment())
    assert (trace.result.stdout, trace.result.stderr) == (plain.stdout, "")
    return trace
