"""PC sampling on a real GPU."""

import pytest
from harness import record, run, wakeline
from nvidia_kit import SOURCES, compile_cuda, needs_gpu

pytestmark = [needs_gpu, pytest.mark.alone]

LINES = (SOURCES / "hot_line.cu").read_text().splitlines()
HOT_LINE = next(number for number, line in enumerate(LINES, 1) if "The hot line" in line)
WHICH = r"regexp_extract({}, 'planted<(?:\(int\))?(\d)', 1)"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_cuda("hot_line", tmp_path_factory.mktemp("hot_line"), "-lineinfo", "-lcuda")


def sample(folder, *command, settings=()):
    trace = record(folder, *command, settings=["--gpu-pc-sampling", *settings])
    print(*trace.sql("select code, count, message from diagnostics where code like 'gpu%'"), sep="\n")
    return trace


def weights(trace):
    """Each sampled kernel's weight, over its time on the device."""
    query = "select {}, sum({}) from {} group by 1"
    times = dict(trace.sql(query.format(WHICH.format("name"), "dur_ns", "gpu where kind = 'kernel'")))
    sampled = trace.sql(query.format(WHICH.format("function"), "weight_ns", "samples where device >= 0"))
    print(f"sampled ns: {sampled}; traced ns: {times}")
    return {which: weight / times[which] for which, weight in sampled if which}


def troubles(trace):
    return trace.sql("select message from diagnostics where code like 'gpu_pc%' or code like 'gpu_rec%'")


def test_samples_land_on_the_planted_line(program, tmp_path):
    trace = sample(tmp_path, program)
    assert trace.result.stdout == run(program).stdout
    assert weights(trace) == pytest.approx({"0": 1, "1": 1}, rel=0.25)
    lines = trace.sql(
        "select file, line, sum(events) from samples where device >= 0 group by all order by 3 desc"
    )
    share = lines[0][2] / sum(count for *_, count in lines)
    stalls = trace.sql("select stall, sum(events) from samples where device >= 0 group by 1 order by 2 desc")
    print(f"{share:.1%} of the samples are on {lines[0][:2]}; stalls: {stalls}")
    assert lines[0][:2] == (str(SOURCES / "hot_line.cu"), HOT_LINE) and share > 0.9
    assert f"hot_line.cu:{HOT_LINE}" in wakeline("report", trace.path).stdout
    assert not troubles(trace)


def test_sampling_goes_on_after_a_reset(program, tmp_path):
    trace = sample(tmp_path, program, "reset")
    assert weights(trace) == pytest.approx({"0": 1, "1": 1}, rel=0.25)
    assert not troubles(trace)


def test_the_gate_is_obeyed(program, tmp_path):
    trace = sample(tmp_path, program, "gate", settings=["--start", "off"])
    assert weights(trace) == pytest.approx({"1": 1}, rel=0.25)


def test_a_second_context_is_traced_but_not_sampled(program, tmp_path):
    trace = sample(tmp_path, program, "contexts")
    assert weights(trace) == pytest.approx({"0": 1, "2": 1}, rel=0.25)
    assert trace.value("select count(*) from gpu where kind = 'kernel'") == 3
    [(message,)] = troubles(trace)
    assert "second context" in message
