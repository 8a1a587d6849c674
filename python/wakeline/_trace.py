"""Reading a trace. Each library is imported only when its method is called."""

from __future__ import annotations

import glob
import html
import importlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _executable

FORMAT_VERSION = 1


def open(trace: str | os.PathLike[str]) -> Trace:
    """The trace in this folder."""
    return Trace(trace)


class Trace:
    """A trace's tables and findings. As the result of a notebook's cell, it shows the HTML report."""

    def __init__(self, trace: str | os.PathLike[str]) -> None:
        self.path = Path(trace).expanduser().absolute()
        manifest = self.path / "wakeline.json"
        if not manifest.is_file():
            raise FileNotFoundError(
                f"{self.path} is not a trace: it has no wakeline.json\n"
                "hint: name the folder that `wakeline run` wrote"
            )
        try:
            version = int(json.loads(manifest.read_bytes())["format_version"])
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{manifest} is damaged: {error!r}\nhint: copy the trace again") from None
        if version > FORMAT_VERSION:
            raise ValueError(f"{self.path} has format version {version}\nhint: read it with a newer Wakeline")

    def __repr__(self) -> str:
        return f"wakeline.open({os.fspath(self.path)!r})"

    @property
    def tables(self) -> list[str]:
        """Their names."""
        return sorted(folder.name for folder in self.path.iterdir() if parts_in(folder))

    def arrow(self, table: str, columns: Sequence[str] | None = None) -> Any:
        """A `pyarrow.Table`."""
        dataset = need("pyarrow.dataset", "pyarrow").dataset(self._parts(table), format="parquet")
        return dataset.to_table(columns=checked(columns, table, dataset.schema.names))

    def pandas(self, table: str, columns: Sequence[str] | None = None) -> Any:
        """A `pandas.DataFrame`. Integers are `Int64`, since a float would round a time."""
        pandas, pyarrow = need("pandas", "pandas pyarrow"), need("pyarrow", "pandas pyarrow")
        return self.arrow(table, columns).to_pandas(types_mapper={pyarrow.int64(): pandas.Int64Dtype()}.get)

    def dask(self, table: str, columns: Sequence[str] | None = None) -> Any:
        """A `dask.dataframe.DataFrame`, which reads nothing until it is computed."""
        dask = need("dask.dataframe", "'dask[dataframe]'")
        # Dask's own reader would take the trace's path for a pattern.
        read = need("pandas", "pandas").read_parquet
        frame = dask.from_map(read, self._parts(table), dtype_backend="numpy_nullable")
        return frame if columns is None else frame[checked(columns, table, list(frame.columns))]

    def duckdb(self) -> Any:
        """A new DuckDB connection, with a view of each table."""
        connection = need("duckdb", "duckdb").connect()
        for table in self.tables:
            parts = [glob.escape(part) for part in self._parts(table)]
            connection.read_parquet(parts, hive_partitioning=False).create_view(table)
        return connection

    def findings(self) -> list[dict[str, Any]]:
        """As in `wakeline report --json`: the largest saving first."""
        findings: list[dict[str, Any]] = json.loads(_executable.run("report", "--json", self.path))[
            "findings"
        ]
        return findings

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            _executable.run("report", "--html", page, self.path)
            text = page.read_text(encoding="utf-8")
        # Otherwise a link within the page would load the notebook into the frame.
        text = html.escape(text.replace("<head>", '<head><base href="about:srcdoc">', 1))
        # The frame keeps the page's styles and scripts away from the notebook. IPython warns of a bare one.
        style = "width: 100%; height: 720px; border: 0"
        frame = f'<iframe title="Wakeline report" sandbox="allow-scripts" style="{style}" srcdoc="{text}">'
        return f"<div>{frame}</iframe></div>"

    def _parts(self, table: str) -> list[str]:
        if table not in self.tables:
            raise ValueError(f"the trace has no table {table!r}\nhint: it has {', '.join(self.tables)}")
        return parts_in(self.path / table)


def parts_in(folder: Path) -> list[str]:
    """Unlike pathlib, `glob` passes over hidden files, such as those that a copy through macOS adds."""
    return sorted(glob.glob(os.path.join(glob.escape(os.fspath(folder)), "*.parquet")))


def checked(columns: Sequence[str] | None, table: str, known: list[str]) -> list[str]:
    wanted = known if columns is None else [columns] if isinstance(columns, str) else list(columns)
    for column in wanted:
        if column not in known:
            raise ValueError(f"{table} has no column {column!r}\nhint: it has {', '.join(known)}")
    return wanted


def need(module: str, packages: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"cannot import {module}: {error}\nhint: pip install {packages}") from error
