"""The jobs with planted causes, each with the switch that removes one. `bench/findings.py` runs them too."""

from __future__ import annotations

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).resolve().parent
MPIRUN = [
    "mpirun.openmpi",
    "--allow-run-as-root",
    "--oversubscribe",
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "-n"),
]


@dataclass
class Cause:
    kind: str
    culprit: str
    switch: str = "--fixed"

    def mended(self, command: list[str]) -> list[str]:
        """With no switch of its own, the cause is the command's last argument."""
        return [*command, self.switch] if self.switch else command[:-1]


@dataclass
class Job:
    source: Path
    causes: list[Cause]
    arguments: tuple[str, ...] = ()
    prepare: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join([self.source.name, *(word for word in self.arguments if word.startswith("--"))])

    def told(self, name: str) -> list[str]:
        line = re.search(rf"\b{name}: ([^*\n]*)", self.source.read_text())
        return line[1].split() if line else []

    @property
    def ranks(self) -> list[str]:
        return ["2"] if self.source.name == "stencil.c" else self.told("ranks")

    def build(self, folder: Path) -> list[str]:
        """Gives the command, to be run in `folder`."""
        if self.source.suffix in (".py", ".sh"):
            command = [sys.executable if self.source.suffix == ".py" else "sh", str(self.source)]
        elif self.source.suffix == ".cu":
            command = [str(folder / self.source.stem)]
            subprocess.run(
                ["nvcc", "-O2", "-g", "-arch=native", str(self.source), "-o", *command], check=True
            )
        else:
            command = [str(folder / self.source.stem)]
            compiler = "mpicc.openmpi" if self.ranks else "c++" if self.source.suffix == ".cpp" else "cc"
            flags = ["-O2", "-g", f"-I{TESTS.parent / 'include'}", *self.told("build"), "-pthread", "-lm"]
            subprocess.run([compiler, str(self.source), "-o", *command, *flags], check=True)
        if self.prepare:
            subprocess.run([*command, *self.prepare], cwd=folder, check=True)
        return [*(MPIRUN + self.ranks if self.ranks else []), *command, *self.arguments]


def described(source: Path) -> Job:
    job = Job(source, [])
    job.causes = [Cause(*job.told("finds"))] if job.told("finds") else []
    return job


STENCIL = Job(
    TESTS / "jobs/stencil.c",
    [
        Cause("straggler", "refine_boundary", "--balanced"),
        Cause("lock_contention", "fetch_weight", "--narrow-lock"),
        Cause("small_io", "log_probes", "--buffered"),
    ],
    arguments=(".",),
)
TRAIN = Job(
    TESTS / "jobs/train.py",
    [
        Cause("input_starvation", "decode", "--fast-decode"),
        Cause("blocking_checkpoint", "save_checkpoint", "--no-checkpoint"),
    ],
    arguments=("run", "data"),
    prepare=("prepare", "data"),
)
OWN = [described(source) for source in sorted((TESTS / "findings").glob("*.*")) if source.suffix != ".h"]
JOBS = [STENCIL, TRAIN, *OWN]
TORCH_TRAIN = TESTS / "jobs/torch_train.py"
GPU_JOBS = [
    Job(TORCH_TRAIN, [Cause("host_bound_gpu", "train_step", "--graph")], ("data",)),
    Job(TORCH_TRAIN, [Cause("input_starvation", "augment", "")], ("data", "--slow-loader")),
    Job(TORCH_TRAIN, [], ("data", "--large")),
    *(described(source) for source in sorted((TESTS / "findings/gpu").glob("*.cu"))),
]
