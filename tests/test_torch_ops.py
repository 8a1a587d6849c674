"""--torch-ops, on a stand-in. The last test needs PyTorch, in this Python or in TEST_TORCH_PYTHON."""

import os
import sys
from importlib.util import find_spec

import pytest
from harness import ROOT, needs, program, record, run

TORCH_PYTHON = os.environ.get("TEST_TORCH_PYTHON") or (find_spec("torch") and sys.executable)
LOADER = "#include <dlfcn.h>\n"
LOADER += 'int main(int, char **argv) { ((void (*)(void))dlsym(dlopen(argv[1], RTLD_LAZY), "work"))(); }'
TRAIN = """
import sys, threading, torch
torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Linear(4, 4)
def train():
    with torch.profiler.record_function("train"):
        model(torch.ones(2, 4)).relu().sum().backward()
train()
thread = threading.Thread(target=train)
thread.start(), thread.join()
with torch.profiler.profile() as profile:
    train()
print(sorted((event.key, event.count) for event in profile.key_averages()))
class Data(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, index): return torch.ones(2).cumsum(0)
print(list(torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork")))
print(model.weight.grad, sys.customized)
"""


def stand_in(folder, *flags):
    library, source = folder / "libtorch_cpu.so", ROOT / "tests/runtimes/torch_stand_in.cpp"
    result = run("c++", "-shared", "-fPIC", "-pthread", source, "-o", library, *flags)
    assert result.returncode == 0, result.stderr
    return library


@needs("c++")
def test_operators_are_regions_whether_pytorch_is_linked_or_loaded(tmp_path):
    library = stand_in(tmp_path)
    linked = program(tmp_path, "void work(void); int main(void) { work(); }", library, name="linked.c")
    loading = [program(tmp_path, LOADER, "-ldl"), library]
    for command in [[linked], loading]:
        trace = record(tmp_path, *command, settings=["--torch-ops"])
        assert trace.sql(
            "select source, name, depth, finished, tid = pid from regions order by start_ns"
        ) == [
            ("torch", "user", 0, True, True),
            ("torch", "all_reduce", None, True, True),
            ("torch", "late", 1, True, True),
            ("torch", "linear", 2, True, True),
            ("torch", "mm", 3, True, True),
            ("torch", "MmBackward", 0, True, False),
            ("torch", "last", 0, True, True),
            ("torch", "inside", 1, True, True),
        ]
        assert "torch_ops_unseen" not in trace.diagnostics()
    assert record(tmp_path, linked).value("select count(*) from regions") == 0
    gated = record(tmp_path, linked, settings=["--torch-ops", "--region", "linear"])
    assert gated.sql("select name from regions order by start_ns") == [("linear",), ("mm",)]


@needs("c++")
def test_it_says_why_there_are_no_operators(tmp_path):
    old = [program(tmp_path, LOADER, "-ldl"), stand_in(tmp_path, "-DOLD")]
    for command, cause in [(old, "unknown form"), (["true"], "No recorded process")]:
        trace = record(tmp_path, *command, settings=["--torch-ops"])
        assert cause in trace.value("select message from diagnostics where code = 'torch_ops_unseen'")
        assert trace.value("select count(*) from regions") == 0


@pytest.mark.skipif(not TORCH_PYTHON, reason="needs PyTorch")
def test_real_pytorch_beside_its_profiler_and_a_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    options = {"env": {**os.environ, "PYTHONPATH": str(tmp_path)}}
    trace = record(tmp_path, TORCH_PYTHON, "-c", TRAIN, settings=["--torch-ops"], **options)
    assert trace.result.stdout == run(TORCH_PYTHON, "-c", TRAIN, **options).stdout
    assert "('AddmmBackward0', 1)" in trace.result.stdout
    summary = """select name, count(*), count(distinct tid), min(depth), bool_and(finished) from regions
        where source = 'torch' and name in ('train', 'aten::linear', 'aten::addmm', 'AddmmBackward0')
        group by 1 order by 4, 1"""
    assert trace.sql(summary) == [
        ("train", 3, 2, 0, True),
        ("aten::linear", 3, 2, 1, True),
        ("AddmmBackward0", 3, 2, 2, True),
        ("aten::addmm", 3, 2, 2, True),
    ]
    in_worker = "pid not in (select pid from regions where name = 'train')"
    assert trace.value(f"select count(*) from regions where name = 'aten::cumsum' and {in_worker}") == 2
    assert "torch_ops_unseen" not in trace.diagnostics()
