"""What the hooks assume of MPI, against each library's own mpi.h."""

import re

from harness import ROOT, run
from mpi_kit import each_mpi

HOOKS = ROOT / "crates/wakeline-preload/src/mpi"
CONVERTERS = {"comm": "Comm", "request": "Request", "datatype": "Type"}


@each_mpi
def test_constants_and_layouts(mpi, tmp_path):
    rust = (HOOKS / "abi.rs").read_text()
    name, count, cancelled, mark = {
        "openmpi": ("OPEN_MPI", ("_ucount", 16), ("_cancelled", 12), "ompi_mpi_comm_world"),
        "mpich": ("MPICH", ("count_lo", 0), ("count_hi_and_cancelled", 4), "MPIR_Dup_fn"),
    }[mpi.name]
    fields = re.findall(r"(\w+): (\S+),", re.search(rf"const {name}: Abi = Abi {{(.*?)}}", rust, re.S)[1])
    layout = {
        "handle_bytes": "sizeof(MPI_Request)",
        "status_bytes": "sizeof(MPI_Status)",
        "source_offset": "offsetof(MPI_Status, MPI_SOURCE)",
    }

    def theirs(field):
        kind, constant = CONVERTERS.get(field.partition("_")[0]), f"MPI_{field.upper()}"
        return layout.get(field) or (f"MPI_{kind}_c2f({constant})" if kind else f"(long){constant}")

    facts = [
        *(f"{theirs(field)} == {value.replace('_', '')}" for field, value in fields),
        *(f"MPI_{name} == {value}" for name, value in re.findall(r"pub const (\w+): i32 = (\S+);", rust)),
        *(f"offsetof(MPI_Status, {field}) == {offset}" for field, offset in (count, cancelled)),
        *(
            f"sizeof(MPI_{kind}) == sizeof(MPI_Request)"
            for kind in ("Comm", "Datatype", "Group", "Win", "Message")
        ),
        *(f"sizeof(MPI_{kind}) == 8" for kind in ("Count", "Offset", "File")),
        "offsetof(MPI_Status, MPI_TAG) == offsetof(MPI_Status, MPI_SOURCE) + 4",
        "(void *)MPI_STATUSES_IGNORE == (void *)MPI_STATUS_IGNORE",
        "MPI_ANY_SOURCE < 0 && MPI_UNDEFINED < 0",
        f"&{mark}",
    ]
    assert len(fields) > 10 and f'"{mark}"' in rust
    checks = "".join(f'if (!({fact})) puts("{fact}");\n' for fact in facts)
    source = tmp_path / "facts.c"
    source.write_text(
        "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n"
        f"int main(void) {{ MPI_Init(0, 0); {checks} return MPI_Finalize(); }}"
    )
    result = run(*mpi.launcher(1), mpi.build(source, tmp_path))
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


def claims(kind):
    """The types that a row of the table expects at places among the arguments."""
    if found := re.match(r"collective\([\w:]+, (\d+)|Share::[\w()]+, (\d+)", kind):
        return {int(found[1] or found[2]): "Comm"}
    if found := re.match(r"create\(Creation::(\w+)\S*, (\d+), (\d+)", kind):
        parent = {} if found[1] == "Foreign" else {int(found[2]): "Comm"}
        return {**parent, int(found[3]): "Win*" if found[1] == "Window" else "Comm*"}
    if found := re.match(r"one_sided\((\d+), (\d+), (\d+)", kind):
        return {int(found[1]) + 1: "Datatype", int(found[2]) + 1: "Aint", int(found[3]): "Win"}
    if found := re.match(r"transfer\(Position::(\w+), (\w+)", kind):
        datatype = 4 if found[1] == "Given" else 3
        return {datatype: "Datatype", **({datatype + 1: "Status*"} if found[2] == "true" else {})}
    if found := re.search(r"source: (\d+)", kind):
        return {2: "Datatype", int(found[1]) + 2: "Comm"}
    if found := re.search(r"window: (\d+)", kind):
        return {int(found[1]): "Win"}
    return {2: "Datatype", 5: "Comm"} if re.match(r"Kind::(Send|Receive)\(", kind) else {}


@each_mpi
def test_places_of_arguments(mpi, tmp_path):
    (tmp_path / "header.c").write_text("#include <mpi.h>")
    header = run(f"mpicc.{mpi.name}", "-E", tmp_path / "header.c").stdout
    declared = dict(re.findall(r"int MPI_(\w+)\s*\((.*?)\)", header, re.S))
    table = (HOOKS / "table.rs").read_text().partition("pub static HOOKS")[2]
    checked = 0
    for names, kind in re.findall(r"^ +([\w ]+): (?:\w+, )?(.*);", table, re.M):
        for name in names.split():
            # Debian's Open MPI is older than MPI 4.
            if name not in declared and mpi.name == "openmpi":
                continue
            for place, expected in claims(kind).items():
                argument = declared[name].split(",")[place]
                assert argument.split()[0].rstrip("*") + "*" * ("*" in argument) == f"MPI_{expected}", name
                checked += 1
    assert checked > 150
