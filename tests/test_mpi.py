"""MPI's calls, under both libraries."""

from signal import SIGKILL, SIGUSR2

import pytest
from harness import ROOT, WAKELINE, Trace, program, record, run, wait_until
from mpi_kit import MPIS, QUIET, SOURCES, assert_all_messages_match


@pytest.fixture(scope="module", params=MPIS)
def library(request):
    return request.param


@pytest.fixture(scope="module")
def folder(library, tmp_path_factory):
    return tmp_path_factory.mktemp(library.name)


@pytest.fixture(scope="module")
def messenger(library, folder):
    return library.build(SOURCES / "messages.c", folder, "-pthread")


@pytest.fixture(scope="module")
def small(library, folder):
    return library.build(SOURCES / "small.c", folder, f"-I{ROOT / 'include'}")


@pytest.fixture(scope="module")
def messages(library, folder, messenger):
    return library.record(folder, 2, messenger)


@pytest.fixture(scope="module")
def groups(library, folder):
    return library.record(folder, 3, library.build(SOURCES / "groups.c", folder))


def rows(trace, columns, where, order="start_ns"):
    return trace.sql(f"select {columns} from calls where api = 'mpi' and {where} order by {order}")


def assert_requests_complete(trace, where):
    """Each request has one wait, which says the same of it and ends later."""
    with_request = f"correlation is not null and {where}"
    same = "rank, correlation, object, peer, tag"
    begun = rows(trace, f"{same}, start_ns", f"op != 'wait' and {with_request}", "all")
    ended = rows(
        trace, f"{same}, start_ns + dur_ns", f"op = 'wait' and bytes is null and {with_request}", "all"
    )
    assert begun and [row[:5] for row in begun] == [row[:5] for row in ended]
    assert all(start[5] <= end[5] for start, end in zip(begun, ended))


def test_each_message_is_one_send_and_one_receive(library, messages):
    expected = {
        "blocking": (3, 12 + 40),
        "immediate": (800, 8 * 5050),
        "persistent": (7, 4 * 28 + 3 * 32),
        "matched": (3, 96),
        "cancelled": (1, 41),
        "derived": (1, 96),
        "exchanged": (4, 60 + 61 + 2 * 62),
        "refused": (1, 80),
        **({"large": (1, 70)} if library.name == "mpich" else {}),
    }
    sent = messages.sql("select site, count(*), sum(bytes) from calls where op = 'send' group by 1")
    assert {site: tuple(totals) for site, *totals in sent} == expected
    assert assert_all_messages_match(messages) == sum(count for count, _ in expected.values())
    assert messages.value("select count(*) from calls where op = 'receive' and bytes is null") == 1
    assert not {"mpi_unrecorded", "mpi_unmatched", "events_lost"} & set(messages.diagnostics())


def test_each_request_has_its_wait(messages):
    assert_requests_complete(messages, "true")
    timed = rows(messages, "dur_ns > 0", "site = 'immediate' and name = 'MPI_Waitall' and rank = 1")
    assert timed == [(True,)] + [(False,)] * 99


def test_a_cancelled_receive_keeps_what_it_asked_for(messages):
    found = rows(messages, "peer, tag, sequence, bytes", "site = 'cancelled' and op = 'receive'")
    assert found == [(0, 40, None, None), (0, 40, 0, 41)]


def test_an_exchange_has_its_time_in_the_receive(messages):
    found = rows(messages, "op, dur_ns > 0", "name = 'MPI_Sendrecv' and rank = 0", "op")
    assert found == [("receive", True), ("send", False)]


def test_fruitless_polls_are_folded(messages):
    [(polls, folds, span_ns, correlations)] = messages.sql(
        "select sum(count), count(*), max(start_ns) - min(start_ns), count(correlation) "
        "from calls where site = 'polling' and name = 'MPI_Iprobe' and op = 'wait'"
    )
    assert (polls, correlations) == (20_000, 0)
    assert folds <= 2 + span_ns / 4e6


def test_threads_share_the_library(library, folder, messenger):
    trace = library.record(folder, 2, messenger, "threads")
    assert assert_all_messages_match(trace) == 601
    assert_requests_complete(trace, "true")


def test_collectives_have_their_root_and_each_ranks_share(groups):
    expected = [
        ("Barrier", None, [0, 0, 0]),
        ("Bcast", 1, [0, 20, 0]),
        ("Reduce", 2, [12, 12, 12]),
        ("Allreduce", None, [16, 16, 16]),
        ("Gather", 0, [8, 8, 8]),
        ("Gatherv", 0, [4, 8, 12]),
        ("Allgatherv", None, [4, 8, 12]),
        ("Scatter", 0, [24, 0, 0]),
        ("Scatterv", 0, [24, 0, 0]),
        ("Alltoall", None, [12, 12, 12]),
        ("Alltoallv", None, [24, 24, 24]),
        ("Alltoallw", None, [14, 14, 14]),
        ("Reduce_scatter", None, [24, 24, 24]),
        ("Scan", None, [4, 4, 4]),
        ("Iallgather", None, [7, 7, 7]),
    ]
    found = groups.sql(
        "select sequence, name[5:], peer, list(bytes order by rank) from calls "
        "where site = 'collectives' and op = 'collective' group by object, sequence, name, peer order by 1"
    )
    assert found == [(number, *row) for number, row in enumerate(expected)]
    others = groups.sql(
        "select name[5:], list(peer order by rank), list(bytes order by rank) from calls "
        "where site = 'communicators' and op = 'collective' group by object, name order by 1, 3"
    )
    assert others == [
        ("Bcast", [None, 2, 2], [0, 0, 4]),
        ("Neighbor_alltoall", [None] * 3, [3, 6, 3]),
        ("Neighbor_alltoall", [None] * 3, [6, 6, 6]),
    ]
    assert_requests_complete(groups, "true")


def test_members_agree_on_a_communicator_and_on_world_ranks(groups):
    assert_all_messages_match(groups)
    # A message's size is its sender's world rank.
    assert groups.sql("select distinct peer = bytes from calls where op = 'receive' and tag >= 0") == [
        (True,)
    ]
    members = groups.sql(
        "select list(distinct tag), list(rank order by rank) from calls "
        "where op = 'send' and tag is not null group by object order by all"
    )
    everyone, pair = [0, 1, 2], [0, 2]
    expected = {
        0: everyone,
        1: everyone,
        3: pair,
        4: pair,
        5: pair,
        6: everyone,
        7: everyone,
        8: [1],
        9: everyone,
    }
    assert members == sorted([([2], pair), ([2], [1]), *(([tag], ranks) for tag, ranks in expected.items())])


def test_one_sided_calls_name_their_window_and_target(groups):
    found = rows(groups, "name[5:], op, peer, tag, sequence, bytes", "site = 'one_sided' and rank = 2")
    assert [(name, op, peer, size) for name, op, peer, _, _, size in found] == [
        ("Win_allocate", "other", None, None),
        ("Win_fence", "wait", None, None),
        ("Put", "send", 0, 8),
        ("Get", "receive", 0, 12),
        ("Accumulate", "send", 0, 16),
        ("Win_fence", "wait", None, None),
        ("Win_lock", "wait", 0, None),
        ("Rget", "receive", 0, 20),
        ("Wait", "wait", 0, None),
        ("Fetch_and_op", "receive", 0, 4),
        ("Win_unlock", "wait", 0, None),
        ("Win_free", "other", None, None),
    ]
    assert {row[3:5] for row in found} == {(None, None)}
    [(window,)] = groups.sql("select distinct object from calls where site = 'one_sided'")
    assert window.startswith("win:")


def test_files_are_a_layer_above_posix(groups, folder):
    found = groups.sql(
        "select name[10:], op, path, file_offset, bytes, errno != 0, site from io "
        "where layer = 'mpiio' and rank = 1 order by start_ns"
    )
    data = str(folder / "data")
    assert found == [
        ("open", "open", str(folder / "absent"), None, None, True, "files"),
        ("open", "open", data, None, None, False, "files"),
        ("write_at_all", "write", data, 100, 100, False, "files"),
        ("sync", "sync", data, None, None, False, "files"),
        ("set_view", "meta", data, None, None, False, "files"),
        ("seek", "seek", data, None, None, False, "files"),
        ("read", "read", data, 220, 80, False, "files"),
        ("close", "close", data, None, None, False, "files"),
    ]
    beneath = f"from io where layer = 'posix' and op = 'write' and path = '{data}'"
    assert groups.value(f"select sum(bytes) {beneath}") == 300
    # The library's own use of MPI is part of those calls.
    assert rows(groups, "distinct site_file like '%/tests/mpi/%'", "true", "1") == [(True,)]


def test_persistent_collectives_and_other_calls_that_do_not_block(library, folder):
    trace = library.record(folder, 2, library.build(SOURCES / "newer.c", folder))
    assert rows(trace, "name", "rank = 1 and name like '%_init'") == [
        ("MPI_Allreduce_init",),
        ("MPI_Bcast_init",),
    ]
    found = rows(trace, "peer, bytes", "rank = 1 and op = 'collective'", "correlation")
    assert found == [(None, 20), (1, 28)] * 2
    assert_requests_complete(trace, "true")
    found = rows(trace, "op, peer, sequence, bytes", "rank = 1 and name = 'MPI_Isendrecv'", "op")
    assert found == ([("receive", 0, 0, None), ("send", 0, 0, 12)] if library.name == "mpich" else [])
    written = "select file_offset, bytes from io where layer = 'mpiio' and op = 'write' order by rank"
    assert trace.sql(written) == [(0, 400), (400, 400)]


def test_the_launcher_hears_which_signal_a_rank_died_of(library, folder, small):
    result = run(*library.launcher(2), WAKELINE, "run", "-o", folder / "crashed", "--", small, "crash")
    wait_until(Trace(folder / "crashed").is_complete, "the trace to be sealed")
    # Traced or not, Hydra may mix in the bits of the SIGKILL that it gave the other rank.
    assert result.returncode in (128 + SIGUSR2, SIGUSR2, SIGUSR2 | SIGKILL)


def test_messages_are_numbered_while_the_gate_is_shut(library, folder, small):
    trace = library.record(folder, 1, small, "gate", settings=[*QUIET, "--start", "off"])
    found = rows(trace, "op, sequence", "op != 'other'", "op")
    assert found == [("collective", 3), ("receive", 3), ("send", 3)]


def test_a_killed_rank_shows_where_it_was_stuck(library, folder, small):
    path = folder / "killed"
    assert run(WAKELINE, "run", "-o", path, *QUIET, "--", *library.launcher(1), small, "stuck").returncode
    trace = Trace(path)
    wait_until(trace.is_complete, "the trace to be sealed")
    found = rows(trace, "name, finished, peer, tag, bytes", "site = 'stuck'")
    assert found == [("MPI_Irecv", True, None, 6, None), ("MPI_Recv", False, 0, 7, None)]


def test_one_rank_can_be_traced_alone_and_gets_its_rank_from_mpi(library, folder, small):
    # The launcher's variables are wrong, as those of an outer launcher would be.
    traced = [
        "env",
        "RANK=7",
        "WORLD_SIZE=8",
        "LOCAL_RANK=7",
        WAKELINE,
        "run",
        "-o",
        folder / "alone",
        *QUIET,
    ]
    result = run(*library.launcher(1), small, "plain", ":", "-n", 1, *traced, "--", small, "plain")
    assert result.returncode == 0, result.stderr
    trace = Trace(folder / "alone")
    wait_until(trace.is_complete, "the trace to be sealed")
    assert rows(trace, "rank, peer, sequence", "op = 'send'") == [(1, 0, turn) for turn in range(4)]
    assert rows(trace, "distinct rank", "true", "1") == [(1,)]


def test_a_rank_needs_no_launcher_and_short_calls_fold(folder, small):
    trace = record(folder, small, "plain", settings=[*QUIET, "--fold-under", "10s"])
    found = trace.sql(
        "select rank, op, sum(count), sum(bytes) from calls where name = 'MPI_Sendrecv' group by all"
    )
    assert sorted(found) == [(0, "receive", 4, 6), (0, "send", 4, 6)]


def test_mpi_can_be_disabled(library, folder, small):
    trace = library.record(folder, 1, small, "plain", settings=["--disable", "mpi,samples"])
    assert trace.value("select count(*) from calls where api = 'mpi'") == 0
    assert trace.value("select count(*) from processes where command like '%small plain' and rank = 0") > 0


def test_a_program_without_mpi_sees_none(tmp_path):
    source = """
        #include <dlfcn.h>
        int MPI_Init() __attribute__((weak));
        int main(void) {
            return MPI_Init || dlsym(RTLD_DEFAULT, "PMPI_Send") || dlsym(RTLD_DEFAULT, "mpi_init_");
        }
    """
    trace = record(tmp_path, program(tmp_path, source))
    assert trace.value("select count(*) from calls where api = 'mpi'") == 0


def test_an_unknown_abi_is_refused(tmp_path):
    strange = "int PMPI_Init() { return 0; } int MPI_Init() { return 41; } int MPI_Wait() { return 1; }"
    strange = program(tmp_path, strange, "-shared", "-fPIC", name="strange.c")
    source = "int MPI_Init(), MPI_Wait(); int main(void) { return MPI_Init(0, 0) + MPI_Wait(8, 8); }"
    trace = record(tmp_path, program(tmp_path, source, strange), status=42)
    assert trace.value("select count(*) from calls where api = 'mpi'") == 0
    assert "ABI" in trace.value("select message from diagnostics where code = 'mpi_unrecorded'")
