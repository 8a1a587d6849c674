"""Puts threads into known states for stacks.rs: prints a line of JSON for each, then waits for a line."""

import _thread
import asyncio
import ctypes
import json
import os
import random
import sys
import threading
import time

FOREVER = _thread.allocate_lock()
FOREVER.acquire()


def stack_of(frame):
    stack = []
    while frame:
        code = frame.f_code
        file = "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in code.co_filename)
        stack.append([getattr(code, "co_qualname", code.co_name), file, frame.f_lineno])
        frame = frame.f_back
    return stack[::-1]


def say(**facts):
    return (json.dumps({"pid": os.getpid(), "tid": threading.get_native_id(), **facts}) + "\n").encode()


def pause(**facts):
    # One line, so that the stack is the same from before the test hears of it until it answers.
    os.write(1, say(stack=stack_of(sys._getframe()), **facts)) and os.read(0, 1)


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def generator():
    yield pause()


def delegating():
    yield from generator()


async def leaf():
    await asyncio.sleep(0)
    pause()


async def task():
    await leaf()


class Loader:
    def __init__(self, wait):
        if wait:
            pause()

    @property
    def batch(self):
        return [pause() for _ in range(1)]

    def __del__(self):
        if hasattr(self, "waits"):
            pause()


class Text(str):
    pass


def recurse(depth):
    return recurse(depth - 1) if depth else pause()


def called_by_c(_):
    called_by_python()


def called_by_python():
    pause(entries=[True, sys.version_info < (3, 11), sys.version_info < (3, 11)])


def traced():
    pass


def run(name, file="<made>", body="pause()"):
    scope = {"pause": pause}
    exec(compile(f"def {name}():\n {body}", file, "exec"), scope)
    scope.pop(name)()


def waiting():
    pause()
    in_thread(pause)
    in_thread(lambda: list(delegating()))
    asyncio.run(task())
    # Often enough for the call to be specialised, which puts a hidden frame under __init__.
    for count in range(200):
        loader = Loader(count == 199)
    loader.waits = loader.batch
    del loader
    list(map(called_by_c, [0]))
    sys.setrecursionlimit(5000)
    recurse(600)
    recurse(1500)
    for name in ["décode", "解码", "𠀀"]:
        run(name, f"/{name}.py")
    run("undecodable", os.fsdecode(b"/\xff.py"))
    type(traced)(recurse.__code__.replace(co_filename=Text("/subclass é.py")), globals())(0)
    run("far", body="x = 1\n " * 400 + "\n" * 5000 + " pause(" + "\n" * 300 + "x=str(1))")
    run("backwards", body="for _ in [1]:\n  try: 1 / 0\n  except Exception: pause()\n  finally: pause()")
    for count in range(20):
        run(f"reused_{count % 10}", f"/reused_{count // 3}.py", "\n" * (count % 2) + " pause()")
    sys.setprofile(lambda frame, event, _: frame.f_code is traced.__code__ and pause())
    traced()
    sys.setprofile(None)

    in_thread(lambda: forked(os.fork))
    forked(os.fork)
    # Python is not told of this fork, so it keeps the parent's thread ids.
    forked(ctypes.PyDLL(None).fork)

    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    for _ in range(2):
        start = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: pause())
        libc.pthread_create(ctypes.byref(thread), None, start, None)
        libc.pthread_join(thread, None)
    before = set(os.listdir("/proc/self/task"))
    libc.pthread_create(ctypes.byref(thread), None, libc.pause, None)
    (native,) = set(os.listdir("/proc/self/task")) - before
    os.write(1, say(tid=int(native), stack=[])) and os.read(0, 1)


def forked(fork):
    child = fork()
    if not child:
        pause()
        os._exit(0)
    os.waitpid(child, 0)


def others():
    def sleeper(depth):
        return sleeper(depth - 1) if depth else FOREVER.acquire()

    threads = [threading.Thread(target=sleeper, args=[depth], daemon=True) for depth in range(20)]
    for depth, thread in enumerate(threads):
        thread.start()
        while [name.endswith("sleeper") for name, _, _ in seen(thread)].count(True) <= depth or (
            seen(thread)[-1][2] != sleeper.__code__.co_firstlineno + 1
        ):
            time.sleep(0.001)
    for thread in threads:
        os.write(1, say(tid=thread.native_id, stack=seen(thread))) and os.read(0, 1)


def seen(thread):
    return stack_of(sys._current_frames()[thread.ident])


def nested():
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    inner = interpreters.create()
    source = "import os\ndef inner(): os.write(1, {!r}) and os.read(0, 1)\ninner()"
    file = "<script>" if sys.version_info >= (3, 14) else "<string>"
    frames, here = [["<module>", file, 3], ["inner", file, 2]], sys._getframe()
    interpreters.run_string(inner, source.format(say(stack=stack_of(here) + frames)))
    interpreters.destroy(inner)


def private():
    set_dumpable = 4
    pause()
    ctypes.CDLL(None).prctl(set_dumpable, ctypes.c_ulong(0))
    pause()


def spin(count):
    for _ in range(count):
        pass


def left_leaf():
    spin(random.getrandbits(4))


def right_leaf(a=0, b=0):
    for _ in range(random.getrandbits(6)):
        pass


def left():
    left_leaf()


def right():
    right_leaf()


def numbers():
    yield left_leaf()
    yield right_leaf()


def failing():
    raise KeyError


def busy():
    os.write(1, say())
    while True:
        left()
        right()
        for _ in numbers():
            pass
        try:  # noqa: SIM105
            failing()
        except KeyError:
            pass


def damaged():
    """Scribbles over the state of a thread that will never run again, and over the frames it points to."""
    thread_state = ctypes.pythonapi.PyThreadState_Get
    thread_state.restype = ctypes.c_void_p
    places, ready = [], threading.Event()

    def victim():
        frame = sys._getframe()
        code = frame.f_code
        places.extend([(thread_state() + 24, 7), (id(frame), 15), (id(code), 24), (id(code.co_name), 6)])
        if sys.version_info >= (3, 11):
            places.append((ctypes.c_uint64.from_address(id(frame) + object.__basicsize__ + 8).value, 10))
        ready.set()
        FOREVER.acquire()

    thread = threading.Thread(target=victim, daemon=True)
    thread.start()
    ready.wait()
    while seen(thread)[-1][2] != victim.__code__.co_firstlineno + 7:
        time.sleep(0.001)
    # In the child that thread does not exist, so nothing but the test looks at its memory.
    if ctypes.PyDLL(None).fork() == 0:
        __import__("gc").disable()
        message = say(tid=thread.native_id)
        for start, words in places:
            for index in range(words):
                word = ctypes.c_uint64.from_address(start + 8 * index)
                before = word.value
                for word.value in [0, 1, start, 2**63 - 1, 2**64 - 1, 2**64 - 64, before + 8]:  # noqa: B020
                    os.write(1, message) and os.read(0, 1)
                word.value = before
        os._exit(0)
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))


globals()[sys.argv[1]]()
