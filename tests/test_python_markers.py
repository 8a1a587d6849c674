"""The markers of python/wakeline. TEST_PYTHONS names more interpreters, parted by colons."""

import json
import sys

import pytest
from harness import run
from python_kit import PYTHONS, environment, traced

IN_ORDER = "select name, depth from regions where finished order by start_ns"


@pytest.mark.parametrize("python", PYTHONS)
def test_the_verbs(python, tmp_path):
    source = """
    import sys, time
    @wakeline.region("call", kind="sleep")
    def fail():
        "Its words"
        time.sleep(0.02)
        raise KeyError
    with wakeline.region("outer", epoch=3):
        try:
            fail()
        except KeyError:
            wakeline.mark("caught")
        wakeline.counter("loss", 2)
        wakeline.step()
        def inner():
            with wakeline.region("suspended"):
                yield
        list(inner())
    wakeline.stop()
    before = sys.getrefcount(None)
    for _ in range(5000):
        wakeline.mark("hidden")
    assert abs(sys.getrefcount(None) - before) < 100
    wakeline.start()
    wakeline.mark("seen")
    print(fail.__name__, fail.__doc__)
    """
    trace = traced(tmp_path, source, python)
    assert trace.result.stdout == "fail Its words\n"
    assert trace.sql("select name, depth, args, finished from regions order by start_ns") == [
        ("outer", 0, '{"epoch":3}', True),
        ("call", 1, '{"kind":"sleep"}', True),
        ("caught", None, None, True),
        ("step", None, '{"step":1}', True),
        ("suspended", None, None, True),
        ("seen", None, None, True),
    ]
    assert trace.value("select dur_ns from regions where name = 'call'") >= 20e6
    assert trace.sql("select name, value from counters where tid is not null") == [("loss", 2.0)]


def test_importing_loads_nothing_heavy():
    source = "import sys; before = set(sys.modules); import wakeline; print(*set(sys.modules) - before)"
    loaded = run(sys.executable, "-S", "-c", source, env=environment()).stdout.split()
    assert "wakeline" in loaded
    assert not {"typing", "json", "re", "inspect", "subprocess", "pathlib", "functools"} & set(loaded)


def test_odd_names_and_arguments_do_no_harm(tmp_path):
    source = r"""
    import enum, fractions, pathlib
    class Rude:
        def __str__(self): raise OSError
    class Phase(str, enum.Enum):
        TRAIN = "train"
    loop = []
    loop.append(loop)
    names = ['a\0{"forged":1}', "caf\udce9", "half \ud800", "", "é", b"bytes", 7, Phase.TRAIN, "x" * 50000]
    for name in names:
        with wakeline.region(name):
            pass
    with wakeline.region(
        "args", name='"\0\n\ud800', yes=True, none=None, nan=float("nan"), path=pathlib.Path("/data"),
        big=2**70, nested={"shape": (2, 0.5)}, half=fractions.Fraction(1, 2), rude=Rude(), loop=loop,
        long="y" * 50000,
    ):
        wakeline.counter("unknown\0", "text")
    for misuse in [lambda: wakeline.region(print), lambda: wakeline.region("class")(Rude)]:
        try:
            misuse()
        except TypeError as error:
            print("hint:" in str(error))
    """
    trace = traced(tmp_path, source)
    assert trace.result.stdout == "True\nTrue\n"
    *named, (_, args) = trace.sql("select name, args from regions order by start_ns")
    names = [r'a\0{"forged":1}', r"caf\xe9", r"half \ud800", "", "é", "bytes", "7", "train", "x" * 32768]
    assert named == [(name, None) for name in names]
    assert json.loads(args) == {
        "name": '"\0\n?',
        "yes": True,
        "none": None,
        "nan": "nan",
        "path": "/data",
        "big": 2**70,
        "nested": {"shape": [2, 0.5]},
        "half": 0.5,
        "rude": "<Rude>",
        "loop": "[[...]]",
        "long": "y" * 4096,
    }
    assert trace.sql("select name, value from counters where tid is not null") == [(r"unknown\0", None)]


def test_a_generator_is_timed_only_while_it_runs_and_keeps_its_protocol(tmp_path):
    source = """
    import inspect
    @wakeline.region("resumed")
    def echo():
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"
        finally:
            print("closed")
        return "result"
    one = echo()
    print(inspect.isgeneratorfunction(echo), next(one), one.send("sent"))
    with wakeline.region("between"):
        print(one.throw(KeyError()))
    try:
        next(one)
    except StopIteration as end:
        print(end.value)
    other = echo()
    next(other), other.close()
    """
    trace = traced(tmp_path, source)
    assert trace.result.stdout == "True first sent\ncaught\nclosed\nresult\nclosed\n"
    assert (
        trace.sql(IN_ORDER) == [("resumed", 0)] * 2 + [("between", 0), ("resumed", 1)] + [("resumed", 0)] * 3
    )


def test_tasks_that_overlap_each_get_their_own_end(tmp_path):
    source = """
    import asyncio, contextlib, inspect
    @contextlib.contextmanager
    def wrapped(name):
        with wakeline.region(name):
            yield
    @wakeline.region("decorated")
    async def decorated(turn):
        await turn
    @contextlib.asynccontextmanager
    async def session():
        yield
    @session()
    async def block(turn):
        with wakeline.region("block"):
            await turn
    async def wrapper(turn):
        with wrapped("wrapper"):
            await turn
    @wakeline.region("item")
    async def items():
        try:
            yield (yield 1)
        finally:
            print("closed")
    async def main():
        turns = [asyncio.Future() for _ in range(3)]
        tasks = [asyncio.create_task(work(turn)) for work, turn in zip([decorated, block, wrapper], turns)]
        await asyncio.sleep(0)
        for turn, task in zip(turns, tasks):
            turn.set_result(None)
            await task
        source = items()
        print(await source.__anext__(), await source.asend(2), await source.aclose())
    with wrapped("main"):
        asyncio.run(main())
    print(inspect.iscoroutinefunction(decorated), inspect.isasyncgenfunction(items))
    """
    trace = traced(tmp_path, source)
    assert trace.result.stdout == "closed\n1 2 None\nTrue True\n"
    tasks = [(name, None) for name in ["decorated", "block", "wrapper", "item", "item"]]
    assert trace.sql(IN_ORDER) == [("main", 0), *tasks]
    assert trace.sql(f"{IN_ORDER} + dur_ns") == [*tasks, ("main", 0)]


def test_workers_and_threads(tmp_path):
    source = """
    import multiprocessing, subprocess, sys, threading
    @wakeline.region("work")
    def work(name):
        wakeline.mark(name)
    if __name__ == "__main__":
        with wakeline.region("parent"):
            for method in ["fork", "spawn", "forkserver"]:
                worker = multiprocessing.get_context(method).Process(target=work, args=[method])
                worker.start(), worker.join()
            thread = threading.Thread(target=work, args=["thread"])
            thread.start(), thread.join()
        import cloudpickle
        receiver = "import pickle, sys; pickle.load(sys.stdin.buffer)('sent')"
        subprocess.run([sys.executable, "-c", receiver], input=cloudpickle.dumps(work), check=True)
    """
    pytest.importorskip("cloudpickle")
    trace = traced(tmp_path, source)
    inside = """select mark.name from regions mark join regions work using (process, tid)
        where work.name = 'work' and work.finished and mark.depth is null order by mark.start_ns"""
    assert trace.sql(inside) == [("fork",), ("spawn",), ("forkserver",), ("thread",), ("sent",)]
    assert trace.sql("select count(distinct process), count(distinct tid) from regions") == [(5, 6)]


def test_iterate_marks_each_wait_and_step(tmp_path):
    source = """
    import time, weakref
    class Batch: pass
    def slow():
        time.sleep(0.02)
        yield Batch()
    loader = wakeline.iterate([1, 2])
    print(len(loader), list(loader), list(loader))
    items = wakeline.iterate(slow())
    print(weakref.ref(next(items))())
    """
    trace = traced(tmp_path, source)
    assert trace.result.stdout == "2 [1, 2] [1, 2]\nNone\n"
    item = [("next item", 0), ("step", None)]
    assert trace.sql(IN_ORDER) == [("start loader", 0), *item, *item, item[0]] * 2 + item
    assert trace.value("select arg_max(dur_ns, start_ns) from regions where name = 'next item'") >= 20e6


def test_iterate_stands_in_for_its_loader(tmp_path):
    source = """
    import pickle
    class Loader:
        sampler = "shuffled"
        def __iter__(self):
            print("started")
            return map(int, "1x3")
    loader = pickle.loads(pickle.dumps(wakeline.iterate(Loader(), step=False)))
    items = iter(loader)
    print(loader.sampler, next(items))
    try:
        next(items)
    except ValueError:
        print(*items)
    from wakeline import *
    print(open.__module__ in ("io", "_io"))
    """
    trace = traced(tmp_path, source)
    assert trace.result.stdout == "started\nshuffled 1\n3\nTrue\n"
    assert trace.sql(IN_ORDER) == [("start loader", 0)] + [("next item", 0)] * 4


@pytest.mark.parametrize("settings", [["--region", "chosen"], ["--steps", "2..2"]])
def test_regions_with_arguments_and_steps_work_the_gate(settings, tmp_path):
    source = """
    for item in wakeline.iterate("abc"):
        with wakeline.region("chosen" if item == "b" else "other", item=item):
            wakeline.counter(item, 1)
    """
    trace = traced(tmp_path, source, settings=settings)
    assert trace.sql("select name from counters where tid is not null") == [("b",)]
