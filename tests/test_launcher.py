"""Neither the command nor its caller may notice `wakeline run`."""

import os
import pty
import select
import signal
import sys
import time

import pytest
from harness import WAKELINE, Trace, needs, program, run, start, state_of, wait_until

# Says which signals it gets, and leaves a little after the first so that a double would show.
COUNTER = r"""
#include <signal.h>
static volatile sig_atomic_t got;
static void note(int number) { got = 1, dprintf(1, "got %d\n", number); }
int main(void) {
    for (int number = 1; number < 16; number++) signal(number, note);
    dprintf(1, "ready %d\n", getpid());
    while (!got) usleep(1000);
    for (int i = 0; i < 200; i++) usleep(1000);
    return 4;
}"""


@pytest.fixture
def trace(tmp_path):
    return Trace(tmp_path / "trace")


def launcher(trace):
    return [WAKELINE, "run", "-qo", trace.path, "--"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(send, number, trace, tmp_path):
    with start(*launcher(trace), program(tmp_path, COUNTER), start_new_session=True) as job:
        job.stdout.readline()
        time.sleep(0.1)
        send(job.pid, number)
        assert job.stdout.read() == f"got {number:d}\n"
    assert job.returncode == 4 and trace.is_complete()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_it_dies_of_the_signal_that_killed_the_command(number, trace, tmp_path):
    reset = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with start(*launcher(trace), "sh", "-c", "echo; exec sleep 60", cwd=tmp_path, **reset) as job:
        job.stdout.readline()
        job.send_signal(number)
    assert job.returncode == -number and trace.is_complete()
    assert trace.sql("select signal from processes where signal is not null") == [(number,)]


def test_the_command_inherits_what_the_launcher_did(trace):
    def prepare():
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.dup2(1, 7)
        os.close(0)

    for number, look in enumerate(
        [
            ["grep", "-E", "^(Sig[BIC]|Umask|Threads)", "/proc/self/status"],
            ["ls", "/proc/self/fd"],
            ["cat", "/proc/self/limits"],
        ]
    ):
        traced = run(*launcher(Trace(trace.path / str(number))), *look, preexec_fn=prepare, close_fds=False)
        assert traced.stdout == run(*look, preexec_fn=prepare, close_fds=False).stdout != ""


def test_only_the_variables_that_load_it_differ(trace):
    environment = {"Z": "1", "A": "2", "PATH": os.environ["PATH"]}
    names = [
        line.partition("=")[0] for line in run(*launcher(trace), "env", env=environment).stdout.splitlines()
    ]
    assert names == [
        *environment,
        "LD_PRELOAD",
        "WAKELINE_SPOOL",
        "CUDA_INJECTION64_PATH",
        "NVTX_INJECTION64_PATH",
        "HSA_TOOLS_LIB",
    ]


def test_a_pipe_closes_when_the_command_closes_it(trace):
    with start(*launcher(trace), "sh", "-c", "exec >&-; read line") as job:
        assert select.select([job.stdout], [], [], 30)[0] and job.stdout.read() == ""
        assert job.poll() is None


def test_a_daemon_keeps_no_caller_waiting(trace, tmp_path):
    os.mkfifo(tmp_path / "go")
    assert run(*launcher(trace), "sh", "-c", "cat go >late 2>&1 &", cwd=tmp_path).returncode == 0
    assert not trace.is_complete()
    spool = trace.spool()
    (tmp_path / "go").write_text("word")
    wait_until(lambda: trace.is_complete() and not spool.exists(), "the background collector")
    assert trace.value("select sum(bytes) from io where path like '%/late'") == 4


def test_a_command_that_is_stopped_and_continued_alone(trace):
    with start(*launcher(trace), "sh", "-c", "echo $$; kill -STOP $$; exit 3") as job:
        pid = int(job.stdout.readline())
        wait_until(lambda: state_of(job.pid) == "T", "the launcher to stop too")
        os.kill(pid, signal.SIGCONT)
        assert job.wait(30) == 3


class Terminal:
    def __init__(self, folder):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.chdir(folder)
            for number in (signal.SIGINT, signal.SIGTSTP):
                signal.signal(number, signal.SIG_DFL)
            os.execvpe(
                "bash",
                ["bash", "--norc", "-i"],
                {**os.environ, "PS1": "prompt> ", "TERM": "dumb", "HISTFILE": ""},
            )
        self.unread = ""
        self.expect("prompt> ")

    def expect(self, text, after_typing=""):
        os.write(self.fd, after_typing.encode())
        while text not in self.unread:
            assert select.select([self.fd], [], [], 30)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.fd, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before


@needs("bash")
def test_job_control_on_a_terminal(trace, tmp_path):
    (tmp_path / "ask.py").write_text("""if 1:
        import os, signal, time
        signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
        print("foreground", os.tcgetpgrp(0) == os.getpgrp())
        print("heard", input().upper())
        input()
        raise SystemExit(6)""")
    terminal = Terminal(tmp_path)
    try:
        terminal.expect("foreground True", f"{WAKELINE} run -qo trace -- {sys.executable} ask.py\n")
        terminal.expect("Stopped", "\x1a")
        terminal.expect("ask.py", "")
        terminal.expect("ask.py", "fg\n")
        terminal.expect("heard WORD", "word\n")
        time.sleep(0.2)
        terminal.expect("interrupted", "\x03")
        time.sleep(0.2)
        assert "interrupted" not in terminal.expect("prompt> ", "\n")
        terminal.expect("status 6", "echo status $?\n")
    finally:
        os.close(terminal.fd)
        os.waitpid(terminal.pid, 0)
    assert trace.is_complete()


@needs("bash", "timeout")
def test_a_command_that_makes_its_own_group_keeps_the_terminal(tmp_path):
    terminal = Terminal(tmp_path)
    try:
        terminal.expect(
            "READY",
            f"{WAKELINE} run -qo trace -- timeout 30 sh -c 'echo ready | tr a-z A-Z; head -1 | tr a-z A-Z'\n",
        )
        terminal.expect("TYPED", "typed\n")
        terminal.expect("status 0", "echo status $?\n")
    finally:
        os.close(terminal.fd)
        os.waitpid(terminal.pid, 0)


def test_a_signal_to_the_group_reaches_the_commands_own_group(trace):
    script = "import os, subprocess; os.setpgid(0, 0); subprocess.run(['sh', '-c', 'echo; exec sleep 100'])"
    with start(*launcher(trace), sys.executable, "-c", script, start_new_session=True) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGTERM)
        assert select.select([job.stdout], [], [], 30)[0] and job.stdout.read() == ""


def test_a_group_that_is_stopped_and_continued_by_pid(trace):
    with start(*launcher(trace), "sh", "-c", "echo $$; read line; exit 3", start_new_session=True) as job:
        pid = int(job.stdout.readline())
        time.sleep(0.1)
        os.killpg(job.pid, signal.SIGSTOP)
        wait_until(lambda: state_of(job.pid) == state_of(pid) == "T", "both to stop")
        job.send_signal(signal.SIGCONT)
        job.stdin.close()
        assert job.wait(30) == 3


def test_a_signal_to_the_parent_reaches_the_launchers(trace):
    script = (
        f"trap 'echo told' USR1; {WAKELINE} run -qo {trace.path} sh -c 'kill -USR1 $PPID; sleep 0.3'; echo $?"
    )
    assert run("sh", "-c", script).stdout.split() == ["told", "0"]
