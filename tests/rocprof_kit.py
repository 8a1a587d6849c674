"""Reads the files of rocprofv3 and rocprof."""

import csv
import sqlite3
from contextlib import closing


def table(folder, pattern):
    """The rows of the one file that matches."""
    [path] = folder.glob(pattern)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(None not in (*row, *row.values()) for row in rows), "a line is not as wide as the header"
    return rows


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) if columns[1:] else row[columns[0]] for row in rows]


def ask(database, query):
    assert database.is_file()
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchall()


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
