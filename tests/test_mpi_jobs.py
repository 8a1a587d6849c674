"""Whole programs in C, C++, Fortran and Python, under both MPIs."""

import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import ROOT, record, run
from mpi_kit import QUIET, SOURCES, assert_all_messages_match, each_mpi, environment

# conda-forge's LAMMPS for MPICH, with the launcher that belongs to it.
LAMMPS_MPICH = Path(os.environ.get("TEST_LAMMPS_MPICH", ROOT / "target/lammps-mpich")) / "bin"


def with_counter(mpi, folder):
    """Words that put a PMPI tool, which keeps its own count, behind Wakeline's library."""
    tool = mpi.build(SOURCES / "counter.c", folder, "-shared", "-fPIC", "-Wl,--as-needed", "-nostdlib")
    return ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {tool}" exec "$@"', "sh"]


def assert_counter_agrees(trace, folder):
    counted = [tuple(map(int, (folder / f"sent.{rank}").read_text().split())) for rank in range(2)]
    sent = trace.sql("select count(*), sum(bytes) from calls where op = 'send' group by rank order by rank")
    assert sent == counted
    assert assert_all_messages_match(trace) == sum(count for count, _ in counted)


@each_mpi
def test_the_stencil_is_exact_beside_another_tool(mpi, tmp_path):
    stencil = mpi.build(ROOT / "tests/jobs/stencil.c", tmp_path, "-pthread", "-lm")
    switches = ["--balanced", "--narrow-lock", "--buffered"]
    trace = mpi.record(tmp_path, 2, *with_counter(mpi, tmp_path), stencil, ".", *switches)
    assert_counter_agrees(trace, tmp_path)
    found = trace.sql(
        "select name, op, site, count(*), sum(bytes) from calls where api = 'mpi' and op != 'other' "
        "group by all order by all"
    )
    assert found == [
        ("MPI_Allreduce", "collective", "main", 120, 120 * 8),
        ("MPI_Sendrecv", "receive", "exchange_halos", 120, 120 * 4096),
        ("MPI_Sendrecv", "send", "exchange_halos", 120, 120 * 4096),
    ]


@each_mpi
def test_lammps_is_exact_and_agrees_with_its_own_timing(mpi, tmp_path):
    launcher, lammps = mpi.launcher(2), shutil.which("lmp")
    if mpi.name == "mpich":
        launcher, lammps = [LAMMPS_MPICH / "mpirun", *launcher[1:]], shutil.which(LAMMPS_MPICH / "lmp")
    if not lammps:
        pytest.skip(f"needs a LAMMPS for {mpi.name}")
    job = [lammps, "-in", ROOT / "tests/jobs/melt.lammps", "-var", "cells", 16, "-var", "steps", 40]
    job += ["-var", "filled", 0.5]
    command = [*launcher, *with_counter(mpi, tmp_path), *job]
    trace = record(tmp_path, *command, settings=QUIET, env=environment(OMP_NUM_THREADS=1))
    assert_counter_agrees(trace, tmp_path)

    # Its timer of the loop starts and stops at a barrier, and `Comm` is the exchange of atoms.
    table = re.search(r"^Comm +\| (\S+) +\| (\S+) +\| (\S+)", trace.result.stdout, re.M)
    traced = trace.sql("""
        with barriers as (select rank, start_ns as began, lead(start_ns) over (partition by rank order by start_ns) as ended
                          from calls where name = 'MPI_Barrier')
        select rank, count(*), sum(dur_ns) / 1e9 from calls join barriers using (rank)
        where api = 'mpi' and op != 'collective' and start_ns between began and ended
        group by rank, began order by 2 desc limit 2
    """)
    least, most = sorted(row[2] for row in traced)
    # That includes packing them, which is little of it in the rank that waits.
    assert least <= float(table[1]) * 1.05
    assert most == pytest.approx(float(table[3]), rel=0.15)


@each_mpi
def test_each_of_fortrans_bindings_counts_once(mpi, tmp_path):
    if not shutil.which("gfortran"):
        pytest.skip("needs gfortran")
    program = mpi.build(SOURCES / "bindings.F90", tmp_path, "-O0", "-ffree-line-length-none")
    trace = mpi.record(tmp_path, 2, program)
    assert assert_all_messages_match(trace) == 6
    found = trace.sql(
        "select rtrim(site, '_'), name[5:], bytes from calls where api = 'mpi' and rank = 1 order by start_ns"
    )
    expected = [
        (site, name, None if name == "Waitall" else size)
        for site, size in (("with_header", 4), ("with_module", 8), ("with_f08", 12))
        for name in ("Irecv", "Isend", "Waitall", "Waitall", "Allreduce")
    ]
    assert found[1:-1] == expected
    assert [name for _, name, _ in (found[0], found[-1])] == ["Init", "Finalize"]


@each_mpi
@pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="needs mpi4py")
def test_mpi4py_has_python_sites(mpi, tmp_path):
    command = [sys.executable, SOURCES / "objects.py"]
    # The wheel asks for MPICH by its usual name, which Debian has changed.
    found = run(f"mpicc.{mpi.name}", f"-print-file-name={mpi.library}").stdout.strip()
    link = tmp_path / mpi.library.replace("mpich", "mpi")
    link.symlink_to(found)
    variables = environment(MPI4PY_LIBMPI=link, LD_LIBRARY_PATH=tmp_path)
    trace = mpi.record(tmp_path, 2, *command, settings=(), env=variables)
    assert assert_all_messages_match(trace) == 3
    found = trace.sql(
        "select rtrim(name, '_c'), site, bytes from calls where op = 'receive' and rank = 1 order by tag"
    )
    assert found[0] == ("MPI_Recv", "wait_for_news", 100)
    assert found[1][0] == "MPI_Mrecv"
