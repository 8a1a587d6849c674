"""Finding and running the `wakeline` executable."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path


def find() -> str:
    """The one that was installed with this package, even in an environment that is not activated."""
    site = Path(__file__).absolute().parent.parent
    # An environment, `--user` and `--prefix` have PREFIX/lib/pythonX.Y/*-packages. `--target` has one folder.
    prefix = site.parent.parent.parent if site.name.endswith("-packages") else site
    folders = [prefix / "bin", site / "bin", Path(sysconfig.get_path("scripts"))]
    for candidate in [*(os.fspath(folder / "wakeline") for folder in folders), "wakeline"]:
        if found := shutil.which(candidate):
            return found
    raise FileNotFoundError(
        f"there is no wakeline executable in {', '.join(dict.fromkeys(map(str, folders)))} or on PATH\n"
        "hint: install Wakeline's wheel with pip, or put the executable on PATH"
    )


def run(*arguments: str | Path) -> bytes:
    result = subprocess.run([find(), *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode != 0:
        said = result.stderr.decode(errors="replace").strip().removeprefix("error: ")
        raise RuntimeError(said or f"wakeline {arguments[0]} ended with status {result.returncode}")
    return result.stdout
