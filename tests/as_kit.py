"""Running `wakeline as`, with no variable of the other tools but those that a test gives."""

import os

from harness import WAKELINE, run

PREFIXES = ("OMNITRACE_", "ROCPROFSYS_", "DFTRACER_", "PAPI_")


def environment(folder, **variables):
    (folder / "tmp").mkdir(exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(PREFIXES)}
    given = {"HOME": folder, "TMPDIR": folder / "tmp", **variables}
    return {**inherited, **{name: str(value) for name, value in given.items()}}


def stand_in(folder, *words, status=0, prefix=(), **variables):
    """A `status` of None accepts any."""
    result = run(*prefix, WAKELINE, "as", *words, cwd=folder, env=environment(folder, **variables))
    assert status in (None, result.returncode), result.stderr
    return result


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
