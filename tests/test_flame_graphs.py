"""`wakeline export` to folded stacks and pprof."""

import gzip
from collections import Counter
from random import Random

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import wakeline
from synthetic import START, random_samples, sample, write_trace

# Each message's fields as (tag, name, type), all read as repeated.
PPROF = {
    "Profile": [
        (1, "types", "Pair"),
        (2, "samples", "Sample"),
        (4, "locations", "Location"),
        (5, "functions", "Function"),
        (6, "texts", "string"),
    ],
    "Pair": [(1, "key", "int64"), (2, "value", "int64")],
    "Sample": [(1, "locations", "int64"), (2, "values", "int64"), (3, "labels", "Pair")],
    "Location": [(1, "id", "int64"), (4, "lines", "Pair")],
    "Function": [(1, "id", "int64"), (2, "name", "int64"), (4, "file", "int64")],
}


def export(trace, kind, *flags):
    path = trace.path.with_suffix(f".{kind}")
    result = wakeline("export", trace.path, "--format", kind, "-o", path, *flags)
    assert result.returncode == 0, result.stderr
    return path


def folded(trace, kind, *flags):
    sums = Counter()
    for line in export(trace, kind, *flags).read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        sums[stack] += int(weight)
    return sums


def profile_class():
    file = descriptor_pb2.FileDescriptorProto(name="pprof", syntax="proto3")
    for message, fields in PPROF.items():
        added = file.message_type.add(name=message)
        for number, name, kind in fields:
            typed = {"type_name": kind} if kind in PPROF else {"type": f"TYPE_{kind.upper()}"}
            added.field.add(name=name, number=number, label="LABEL_REPEATED", **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile"))


def pprof(trace, *flags):
    """Each sample as its frames from the root, its labels, its CPU time and its wall time."""
    profile = profile_class().FromString(gzip.decompress(export(trace, "pprof", *flags).read_bytes()))

    def text(field):
        return profile.texts[sum(field)]

    def texts(pairs):
        return {text(pair.key): text(pair.value) for pair in pairs}

    assert profile.texts[0] == ""
    assert list(texts(profile.types).items()) == [("cpu", "nanoseconds"), ("wall", "nanoseconds")]
    functions = {each.id[0]: (text(each.name), text(each.file)) for each in profile.functions}
    frames = {
        each.id[0]: (*functions[each.lines[0].key[0]], sum(each.lines[0].value)) for each in profile.locations
    }
    return [
        ([frames[place] for place in reversed(each.locations)], texts(each.labels), *each.values)
        for each in profile.samples
    ]


def assert_formats_agree_with_duckdb(trace, window="0, 1::bigint << 62", *flags):
    def expected(condition, leaf="''"):
        rows = trace.sql(
            f"""select replace(ifnull(stack, if(state = 'kernel', '[kernel]', '[unknown]')), chr(10), ';')
                       || {leaf}, sum(inside)
                from (select *, least(time_ns + weight_ns, last) - greatest(time_ns, first) as inside
                      from samples, (values ({window})) as edges(first, last))
                where device is null and inside > 0 and {condition} group by 1"""
        )
        assert rows
        return Counter(dict(rows))

    on_cpu = expected("state in ('running', 'kernel')")
    assert folded(trace, "folded", *flags) == on_cpu
    leaf = "if(state = 'running' or state = 'kernel' and stack is null, '', ';[' || state || ']')"
    assert folded(trace, "folded-wall", *flags) == expected("true", leaf)
    cpu, wall = Counter(), Counter()
    for frames, _, cpu_ns, wall_ns in pprof(trace, *flags):
        stack = ";".join(name for name, _, _ in frames)
        cpu[stack] += cpu_ns
        wall[stack] += wall_ns
    assert (cpu, wall) == (on_cpu, expected("true"))


def test_every_format_sums_the_weights_inside_its_window(tmp_path):
    trace = write_trace(tmp_path / "trace", samples=random_samples(Random(1), 30_000))
    assert_formats_agree_with_duckdb(trace)
    window = f"{START + 200_000}, {START + 203_000}"
    assert_formats_agree_with_duckdb(trace, window, "--from", "200us", "--to", "203us", "--force")


def test_more_stacks_than_fit_in_memory_are_exact(tmp_path):
    root = "x" * 8000
    rows = [sample(0, 1 + number, "running", root, f"f{number % 8500}") for number in range(9000)]
    samples = pprof(write_trace(tmp_path / "trace", samples=rows))
    assert len(samples) > 8500, "the stacks were meant to come in several pieces"
    assert sorted((cpu_ns, "\n".join(name for name, _, _ in frames)) for frames, _, cpu_ns, _ in samples) == [
        (row["weight_ns"], row["stack"]) for row in rows
    ]


def test_pprof_has_files_lines_and_labels(tmp_path):
    rows = [
        sample(0, 5, "running", "<module> (a.py:9)", "gemm", file="/gemm.c", line=4, rank=0),
        sample(5, 7, "blocked", "<module> (a.py:2)", "[waiting for the GIL]", file="a.py", line=2),
    ]
    blocked, running = pprof(write_trace(tmp_path / "trace", samples=rows))
    labels = {"state": "running", "pid": "100", "rank": "0"}
    assert running == ([("<module>", "a.py", 9), ("gemm", "/gemm.c", 4)], labels, 5, 5)
    labels = {"state": "blocked", "pid": "100"}
    assert blocked == ([("<module>", "a.py", 2), ("[waiting for the GIL]", "", 0)], labels, 0, 7)


def test_pprof_has_the_events_of_a_sampled_counter(tmp_path):
    rows = [sample(time, time, "running", "touch", counter="faults", events=100) for time in (0, 5, 9000)]
    trace = write_trace(tmp_path / "trace", settings={"sample-on": "faults:100"}, samples=rows)
    exported = export(trace, "pprof", "--to", "1us").read_bytes()
    profile = profile_class().FromString(gzip.decompress(exported))
    assert [profile.texts[pair.key[0]] for pair in profile.types] == ["cpu", "wall", "events"]
    assert [list(each.values) for each in profile.samples] == [[5, 5, 200]]


def test_names_cannot_break_a_line_or_steer_the_terminal(tmp_path):
    rows = [sample(0, 5, "running", "<[u8; 4]>::é", "", "\x1b[2J\r\u2028", "phase 2")]
    trace = write_trace(tmp_path / "trace", samples=rows)
    assert folded(trace, "folded") == {r"<[u8: 4]>::é;[unknown];\u{1b}[2J\r\u{2028};phase_2": 5}
    [(frames, *_)] = pprof(trace)
    assert [name for name, _, _ in frames] == ["<[u8; 4]>::é", "[unknown]", r"\u{1b}[2J\r\u{2028}", "phase 2"]


@pytest.mark.parametrize("kind", ["folded", "folded-wall", "pprof"])
def test_a_trace_without_samples_says_so(tmp_path, kind):
    result = wakeline(
        "export", write_trace(tmp_path / "trace").path, "--format", kind, "-o", tmp_path / "out"
    )
    assert result.returncode == 0 and "no samples" in result.stderr
