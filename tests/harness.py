"""Runs real programs through the public command line, and reads the traces back."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).resolve().parent.parent
WAKELINE = Path(os.environ.get("TEST_WAKELINE", ROOT / "target/release/wakeline"))
TIMEOUT_S = int(os.environ.get("TEST_TIMEOUT_S", "120"))


def run(*command, **options):
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": TIMEOUT_S, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([str(word) for word in command], **options)


def wakeline(*arguments, **options):
    return run(WAKELINE, *arguments, **options)


def assert_refused(result, *words, status=2):
    """One message, which names the cause and gives the next step."""
    assert result.returncode == status, result.stderr
    assert result.stderr.count("error:") == 1 and "hint:" in result.stderr, result.stderr
    assert "panicked" not in result.stderr
    for word in words:
        assert str(word) in result.stderr, result.stderr


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT_S / 4
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def build(source, folder, *flags):
    """Gives the command that runs `source`, compiled with `flags` and those on its `build:` line."""
    if source.suffix in (".py", ".sh"):
        return [sys.executable if source.suffix == ".py" else "sh", source]
    own = [word for line in re.findall(r"build: (.*)", source.read_text()) for word in shlex.split(line)]
    program = folder / source.stem
    compiler = "c++" if source.suffix == ".cpp" else "cc"
    result = run(compiler, "-g", f"-I{ROOT / 'include'}", source, "-o", program, *flags, *own)
    assert result.returncode == 0, result.stderr
    return [program]


@dataclass
class Trace:
    path: Path
    result: subprocess.CompletedProcess = None

    def sql(self, query):
        """Rows from DuckDB, which shares no code with Wakeline."""
        with duckdb.connect(config={"threads": 1}) as database:
            for table in self.path.iterdir():
                if table.is_dir() and table.name in query:
                    database.read_parquet(str(table / "*.parquet")).create_view(table.name)
            return database.sql(query).fetchall()

    def value(self, query):
        [(value,)] = self.sql(query)
        return value

    def diagnostics(self):
        return dict(self.sql("select code, sum(count) from diagnostics group by 1"))

    def spool(self):
        """The folder of the spool, while the trace is not complete."""
        [file] = self.path.glob("host-*.json")
        return Path(json.loads(file.read_text())["spool"])

    def is_complete(self):
        hosts = [json.loads(file.read_text()) for file in self.path.glob("host-*.json")]
        return bool(hosts) and all(host["complete"] for host in hosts)


def record(folder, *command, settings=(), status=0, prefix=(), **options):
    """Traces `command`, run in `folder`, into a new trace there."""
    path = folder / f"trace{len(list(folder.glob('trace*')))}"
    result = run(
        *prefix, WAKELINE, "run", "-o", path, *settings, "--", *command, **{"cwd": folder, **options}
    )
    assert result.returncode == status, result.stderr
    trace = Trace(path, result)
    wait_until(trace.is_complete, "the trace to be sealed")
    return trace


def start(*command, **options):
    """A process to talk to, which a `with` block waits for."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([str(word) for word in command], **options)


def program(folder, source, *flags, name="program.c"):
    """Builds C source that may use programs/common.h, and gives the executable."""
    (folder / name).write_text(f'#include "common.h"\n{source}')
    return build(folder / name, folder, f"-I{ROOT / 'tests/programs'}", *flags)[0]


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def peer_environment(name):
    """The virtual environment that holds peers/NAME.txt."""
    folder = ROOT / f"target/{name}-venv"
    if not (folder / "bin/python").exists():
        pytest.skip(f"needs tests/peers/{name}.txt in {folder}, where scripts/test installs it")
    return folder


def state_of(pid):
    """The kernel's letter for a process, or None once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def wait_for_death(pid):
    wait_until(lambda: state_of(pid) in (None, "Z"), f"process {pid} to end")


def query(trace, sql):
    result = wakeline("query", trace.path, sql, "--format", "json")
    assert result.returncode == 0, result.stderr
    return [tuple(row.values()) for row in json.loads(result.stdout)]


def report(trace):
    result = wakeline("report", trace.path, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
