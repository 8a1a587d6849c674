"""Building and tracing programs under each MPI."""

import os
import shutil
from dataclasses import dataclass

import pytest
from harness import ROOT, record, run

SOURCES = ROOT / "tests/mpi"
# The samples are of no interest, and dear on a machine whose cores the ranks keep busy.
QUIET = ("--disable", "samples,telemetry")


@dataclass
class Mpi:
    name: str
    launch_flags: tuple
    library: str

    def build(self, source, folder, *flags):
        compiler = "mpif90" if source.suffix == ".F90" else "mpicc"
        product = folder / source.stem
        result = run(f"{compiler}.{self.name}", "-O1", "-g", source, "-o", product, *flags, cwd=folder)
        assert result.returncode == 0, result.stderr
        return product

    def launcher(self, ranks):
        return [f"mpirun.{self.name}", *self.launch_flags, "-n", ranks]

    def record(self, folder, ranks, *command, settings=QUIET, **options):
        return record(folder, *self.launcher(ranks), *command, settings=settings, **options)


# Shared memory alone: looking for networks is most of Open MPI's start.
OPEN_MPI = Mpi(
    "openmpi",
    (
        *("--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
        *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "odls_base_sigkill_timeout", "0"),
    ),
    "libmpi.so.40",
)
MPICH = Mpi("mpich", ("-genv", "UCX_TLS", "self,sm"), "libmpich.so.12")


def if_installed(mpi):
    is_missing = not all(shutil.which(f"{tool}.{mpi.name}") for tool in ("mpicc", "mpirun"))
    return pytest.param(mpi, id=mpi.name, marks=pytest.mark.skipif(is_missing, reason=f"needs {mpi.name}"))


MPIS = [if_installed(OPEN_MPI), if_installed(MPICH)]
each_mpi = pytest.mark.parametrize("mpi", MPIS)


def environment(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def assert_all_messages_match(trace, where="true"):
    """A plain join gives each send one receive, of the same size. Gives how many there are."""
    ends = f"from calls where api = 'mpi' and object like 'comm:%' and bytes is not null and {where}"
    sends = trace.sql(f"select object, rank, peer, tag, sequence, bytes {ends} and op = 'send' order by all")
    receives = trace.sql(
        f"select object, peer, rank, tag, sequence, bytes {ends} and op = 'receive' order by all"
    )
    assert sends == receives
    assert len({send[:5] for send in sends}) == len(sends)
    assert all(None not in send for send in sends)
    return len(sends)
