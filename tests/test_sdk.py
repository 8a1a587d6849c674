"""`wakeline sdk`, and the examples in C, C++, Fortran and Rust."""

import json
import os
import shlex

import pytest
from harness import ROOT, assert_refused, needs, record, run, wakeline

EXAMPLES = ROOT / "examples"
IN_ORDER = "select name, depth from regions where finished order by start_ns"


def check(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def prefix(tmp_path):
    assert wakeline("sdk", "--prefix", "first", cwd=tmp_path).returncode == 0
    return (tmp_path / "first").rename(tmp_path / "moved away")


def assert_is_newton(folder, program):
    trace = record(folder, program, settings=["-q"])
    assert trace.result.stdout == check(program) == "1.4142\n"
    assert trace.sql(IN_ORDER) == [("solve", 0), *[("step", None), ("improve", 1)] * 3, ("converged", None)]
    assert trace.sql("select count(*), max(value) from counters where name = 'root'") == [(3, 1.5)]


def test_the_tree_has_all_of_include_and_leaves_other_files(prefix):
    (prefix / "include/other.h").write_text("mine")
    (prefix / "include/wakeline.h").write_text("stale")
    assert wakeline("sdk", "--prefix", prefix).returncode == 0

    def files(folder):
        return {
            str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()
        }

    assert files(prefix / "include") == {**files(ROOT / "include"), "other.h": "mine"}
    assert_refused(wakeline("sdk", "--prefix", prefix / "include/other.h"), "other.h")


@needs("cmake", "make", "c++", "gfortran")
def test_the_examples_build_with_cmake(prefix, tmp_path):
    build = tmp_path / "build"
    strict = "-pedantic -Wall -Wextra -Wshadow -Werror"
    flags = {"CFLAGS": f"-std=c99 {strict}", "CXXFLAGS": f"-std=c++17 {strict}"}
    flags["FFLAGS"] = f"-std=f2008 {strict}"
    check("cmake", "-S", EXAMPLES, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", env={**os.environ, **flags})
    check("cmake", "--build", build)
    assert_is_newton(tmp_path, build / "markers_f90")
    step = [("step", None), ("parse", 1)]
    trace = record(tmp_path, build / "markers_cpp", settings=["-q"])
    assert trace.sql(IN_ORDER) == [("sum", 0), *step, *step, ("not a number", None), *step]
    trace = record(tmp_path, build / "markers_c", settings=["-q", "--disable", "io"])
    assert trace.value("select count(*) from regions where name = 'relax'") == 200


@needs("cmake", "make")
@pytest.mark.parametrize(
    "request_, refusal",
    [
        ("REQUIRED", None),
        ("0.1 REQUIRED COMPONENTS markers tool OPTIONAL_COMPONENTS other", None),
        ("REQUIRED COMPONENTS other", "no component other"),
        ("99 REQUIRED", "version"),
    ],
)
def test_find_package(request_, refusal, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.11...3.31)\nproject(user NONE)\n"
        + f"find_package(wakeline {request_})\n" * 2
        + "foreach(name markers tool)\n"
        "get_target_property(folder wakeline::${name} INTERFACE_INCLUDE_DIRECTORIES)\n"
        'message(STATUS "${name} in ${folder}")\nendforeach()\n'
    )
    result = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    if refusal:
        assert result.returncode != 0 and refusal in result.stderr
    else:
        assert (result.returncode, result.stderr) == (0, "")
        assert all(f"{name} in {prefix}/include\n" in result.stdout for name in ["markers", "tool"])


@needs("pkg-config", "gfortran")
def test_pkg_config_and_fortran_in_threads(prefix, tmp_path):
    def ask(*words):
        found_in = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
        return shlex.split(check("pkg-config", *words, "wakeline", env=found_in))

    assert ask("--modversion") == wakeline("--version").stdout.split()[1:2]
    check("cc", "-fsyntax-only", EXAMPLES / "markers.c", *ask("--cflags", "--libs"))
    (tmp_path / "team.f90").write_text(
        """use wakeline
        !$omp parallel num_threads(2)
        call wakeline_begin("")
        call wakeline_counter("n", 1); call wakeline_counter("n", 2_8); call wakeline_counter("n", 0.5)
        call wakeline_end()
        !$omp end parallel
        end"""
    )
    check("gfortran", "-O2", "-fopenmp", *ask("--variable=fortran_module"), "team.f90", cwd=tmp_path)
    trace = record(tmp_path, tmp_path / "a.out", settings=["-q"])
    assert trace.sql("select sum(value) from counters where name = 'n' group by tid") == [(3.5,)] * 2
    assert trace.sql("select name, finished from regions where source = 'wakeline'") == [("", True)] * 2


@needs("rustc")
def test_the_rust_example_needs_no_other_crate(tmp_path):
    rustc = ["rustc", "--edition=2024", "-Dwarnings", "--out-dir", tmp_path]
    check(
        *rustc,
        "--crate-type=lib",
        "--crate-name=wakeline_markers",
        ROOT / "crates/wakeline-markers/src/lib.rs",
    )
    check(*rustc, "-L", tmp_path, "--extern=wakeline_markers", EXAMPLES / "markers.rs")
    assert_is_newton(tmp_path, tmp_path / "markers")


@needs("cargo")
def test_spans_of_tracing_are_regions(tmp_path):
    target = ROOT / "target/markers"
    example = ["-p", "wakeline-markers", "--features", "tracing", "--example", "spans"]
    check("cargo", "build", "-q", "--locked", *example, "--target-dir", target, cwd=ROOT, timeout=600)
    check(target / "debug/examples/spans")
    trace = record(tmp_path, target / "debug/examples/spans", settings=["-q"])
    rows = trace.sql("select name, depth, args from regions where finished order by start_ns")
    text = 'to "be"\nor not'
    assert [(name, depth, args and json.loads(args)) for name, depth, args in rows] == [
        ("count", 0, {"text": text}),
        ("split", 1, None),
        ("count", 0, {"text": text, "words": 4}),
        ("counted", None, {"mean": 3.5}),
    ]
