"""The site of a CUDA call is the user's own line, found from inside CUPTI's callback."""

import sys

import pytest
from cuda_sites import assert_sites_are_as_marked
from cuda_stand_ins import build_library
from harness import build, needs, run
from nvidia_kit import SOURCES

# Each call to the stand-in runtime replays the whole recording, which has one of these.
ONE_A_CALL = "name = 'cudaGraphLaunch'"
# Each calls from the thread's own stack and from a coroutine's.
LIARS = [name for name in ("without_tables", "far_up", "past_the_end", "anywhere") for _ in range(2)]


@pytest.fixture(scope="module")
def runtimes(cuda):
    """The files to link, for each way to link the runtime."""
    folder = cuda.driver.parent
    shared = build_library(
        "stand_in_runtime.c", folder / "libcudart.so.13", cuda.driver, "-Wl,-rpath,$ORIGIN", "-ldl"
    )
    result = run("cc", "-c", "-fPIC", SOURCES / "stand_in_runtime.c", "-o", folder / "runtime.o")
    assert result.returncode == 0, result.stderr
    return {"static": [folder / "runtime.o", cuda.driver], "shared": [shared]}


@pytest.fixture(scope="module", params=["-O0 static", "-O2 shared"])
def callers(request, cuda, runtimes, tmp_path_factory):
    level, linkage = request.param.split()
    flags = [level, "-std=c++17", *runtimes[linkage], f"-Wl,-rpath,{cuda.driver.parent}", "-ldl"]
    return build(SOURCES / "callers.cpp", tmp_path_factory.mktemp("callers"), *flags)


def sites(trace):
    return [site for (site,) in trace.sql(f"select site from calls where {ONE_A_CALL} order by start_ns")]


def test_site_is_the_line_of_the_launch(cuda, callers, tmp_path):
    assert_sites_are_as_marked(cuda.play(tmp_path, "shapes", player=callers), "callers.cpp", ONE_A_CALL)


def test_wrong_unwind_tables_do_no_harm(cuda, callers, tmp_path):
    trace = cuda.play(tmp_path, "lies", player=callers)
    assert trace.result.stdout == "done\n"
    assert sites(trace) == LIARS


def test_stripped_program_has_its_own_addresses(cuda, callers, tmp_path):
    assert run("strip", callers[0], "-o", tmp_path / "stripped").returncode == 0
    addresses = [
        site.removeprefix("stripped+")
        for site in sites(cuda.play(tmp_path, "lies", player=[tmp_path / "stripped"]))
    ]
    assert run("addr2line", "-fe", *callers, *addresses).stdout.splitlines()[::2] == LIARS


def test_more_sites_than_a_chunk_has_slots(cuda, callers, tmp_path):
    trace = cuda.play(tmp_path, "many", player=callers)
    assert sites(trace) == [f"void numbered<{number}>()" for number in range(300)] * 2


def test_vendors_libraries_are_not_the_site(cuda, runtimes, tmp_path):
    sources = {
        "libcublasLt.so.13": "int cudaLaunchKernel();"
        "int multiply(int n) { return n ? multiply(n - 1) : cudaLaunchKernel(); }",
        "extension.so": "int multiply(int); int forward(void) { return multiply(30); }",
    }
    libraries = runtimes["shared"]
    for name, source in sources.items():
        (tmp_path / "source.c").write_text(source)
        flags = [*libraries, f"-Wl,-rpath,{tmp_path}:{cuda.driver.parent}"]
        libraries = [build_library(tmp_path / "source.c", tmp_path / name, *flags)]
    python = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{libraries[0]}').forward()"]
    assert sites(cuda.play(tmp_path, "", player=python)) == ["forward"]


def test_package_is_known_by_its_exported_function(cuda, runtimes, tmp_path):
    (tmp_path / "source.c").write_text(
        "int cudaLaunchKernel(); static int inner(void) { return cudaLaunchKernel(); }"
        "int add_kernel(void) { return inner(); }"
    )
    flags = ["-s", *runtimes["shared"], f"-Wl,-rpath,{cuda.driver.parent}"]
    package = build_library(tmp_path / "source.c", tmp_path / "site-packages/torch/libtorch_cuda.so", *flags)
    python = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{package}').add_kernel()"]
    assert sites(cuda.play(tmp_path, "", player=python)) == ["add_kernel"]


@needs("nvcc")
@pytest.mark.parametrize(("level", "linkage"), [("-O0", "static"), ("-O2", "shared")])
def test_stubs_that_nvcc_makes(cuda, runtimes, tmp_path, level, linkage):
    flags = [
        "-g",
        level,
        "--extended-lambda",
        "-cudart=none",
        "-cudadevrt=none",
        f"-Xlinker=-rpath={cuda.driver.parent}",
    ]
    flags += [f"-Xlinker={file}" for file in runtimes[linkage]]
    result = run("nvcc", SOURCES / "sites.cu", "-o", tmp_path / "sites", *flags, "-ldl")
    assert result.returncode == 0, result.stderr
    assert_sites_are_as_marked(cuda.play(tmp_path, "", player=[tmp_path / "sites"]), "sites.cu", ONE_A_CALL)


@pytest.mark.parametrize("way", ["linked", "looked_up"])
def test_profiler_that_is_loaded_after_cuda_has_started_gets_cupti(cuda, tmp_path, way):
    (tmp_path / "profiler.c").write_text(
        "int cuptiSubscribe(void **, void *, void *);"
        "int linked(void) { void *handle; return cuptiSubscribe(&handle, linked, 0); }"
    )
    profiler = build_library(tmp_path / "profiler.c", tmp_path / "profiler.so", cuda.cupti[13])
    subscribe = {
        "linked": f"CDLL('{profiler}').linked()",
        "looked_up": "CDLL('libcupti.so.13').cuptiSubscribe(byref(c_void_p()), CDLL(None).getpid, None)",
    }[way]
    script = f"from ctypes import *; CDLL('{cuda.driver}').cuInit(0); print({subscribe})"
    trace = cuda.play(tmp_path, "", player=[sys.executable, "-c", script])
    assert trace.result.stdout == "0\n"
    assert "its own profiler" in trace.value(
        "select message from diagnostics where code = 'gpu_records_lost'"
    )
