"""Runs real programs through the public command line, and reads the traces back."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

ROOT = Path(__file__).resolve().parent.parent
WAKELINE = Path(os.environ.get("TEST_WAKELINE", ROOT / "target/release/wakeline"))
TIMEOUT_S = 120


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

    def is_complete(self):
        hosts = [json.loads(file.read_text()) for file in self.path.glob("host-*.json")]
        return bool(hosts) and all(host["complete"] for host in hosts)


def record(folder, *command, settings=(), status=0, **options):
    """Traces `command`, run in `folder`, into a new trace there."""
    path = folder / f"trace{len(list(folder.glob('trace*')))}"
    result = wakeline("run", "-o", path, *settings, "--", *command, **{"cwd": folder, **options})
    assert result.returncode == status, result.stderr
    trace = Trace(path, result)
    wait_until(trace.is_complete, "the trace to be sealed")
    return trace
