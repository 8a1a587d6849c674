"""Hosts made of namespaces: each has its own name, network, clocks and /dev/shm, and all share the disk.

Their network is a bridge in a namespace of its own, so nothing here can reach the machine's.
"""

import os
import shlex
import shutil
import signal
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import program, run, start, wait_until

NAMESPACES = ("--net", "--uts", "--mount", "--ipc")

# A time namespace moves only the monotonic clock, so the wall clock is moved where it is read.
SKEW = r"""
#include <sys/syscall.h>
#include <time.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_REALTIME) {
        long long ns = time->tv_sec * 1000000000LL + time->tv_nsec + SKEW_NS;
        *time = (struct timespec){ns / 1000000000, ns % 1000000000};
    }
    return result;
}
"""


def can_make_hosts():
    tools = all(map(shutil.which, ("ip", "unshare", "nsenter")))
    return tools and os.geteuid() == 0 and run("unshare", *NAMESPACES, "true").returncode == 0


needs_hosts = pytest.mark.skipif(not can_make_hosts(), reason="needs root, namespaces and ip")


@dataclass
class Host:
    name: str
    keeper: int
    skew: tuple = ()

    def enter(self):
        """The words that run a command on this host, in the current folder."""
        keep_folder = ["sh", "-c", 'cd "$OLDPWD" && exec "$@"', "-"]
        remember = ["sh", "-c", 'OLDPWD="$PWD" exec "$@"', "-"]
        return [*remember, "nsenter", "-t", str(self.keeper), *NAMESPACES, *keep_folder, *self.skew]

    def shell(self, script):
        result = run(*self.enter(), "sh", "-ec", script)
        assert result.returncode == 0, result.stderr

    def pids(self):
        """All that run on it but its keeper. Only its own commands are in its UTS namespace."""
        ours, found = os.readlink(f"/proc/{self.keeper}/ns/uts"), []
        assert ours != os.readlink("/proc/self/ns/uts")
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(process / "ns/uts") == ours and int(process.name) != self.keeper:
                    found.append(int(process.name))
        return found

    def signal_all(self, number):
        pids = self.pids()
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    def kill(self):
        """As a power cut would: nothing gets to see another's end."""
        self.signal_all(signal.SIGSTOP)
        wait_until(lambda: not self.signal_all(signal.SIGKILL), f"{self.name} to die")


@contextmanager
def host(name):
    """One that has only a loopback."""
    script = f"hostname {name}; ip link set lo up; mount -t tmpfs tmpfs /dev/shm; echo up; read line"
    with start("unshare", *NAMESPACES, "sh", "-ec", script) as keeper:
        assert keeper.stdout.readline() == "up\n"
        made = Host(name, keeper.pid)
        try:
            yield made
        finally:
            made.kill()


@dataclass
class Cluster:
    hosts: list
    # Stands for ssh: `remote_shell HOST COMMAND…`.
    remote_shell: Path

    def mpich(self, ranks_on_each):
        """The words that start a command on every host."""
        places = ",".join(f"{each.name}:{ranks_on_each}" for each in self.hosts)
        launcher = ["-launcher", "rsh", "-launcher-exec", self.remote_shell]
        return [*self.hosts[0].enter(), "mpirun.mpich", *launcher, "-hosts", places]

    def open_mpi(self, ranks_on_each):
        places = ",".join(f"{each.name}:{ranks_on_each}" for each in self.hosts)
        options = f"--mca plm_rsh_agent {self.remote_shell} --mca plm_rsh_no_tree_spawn 1 --host {places}"
        options += " --mca pml ob1 --mca btl self,tcp --mca mpi_yield_when_idle 1 --bind-to none"
        return [*self.hosts[0].enter(), "mpirun.openmpi", "--allow-run-as-root", *options.split()]


@contextmanager
def cluster(folder, skews_ns):
    """Hosts node0, node1…, whose wall clocks are so far ahead."""
    with ExitStack() as stack:
        switch = stack.enter_context(host("switch"))
        switch.shell("ip link add bridge0 type bridge; ip link set bridge0 up")
        hosts = [stack.enter_context(host(f"node{number}")) for number in range(len(skews_ns))]
        addresses = {each.name: f"10.77.0.{number + 1}" for number, each in enumerate(hosts)}
        names = folder / "hosts"
        names.write_text(
            "127.0.0.1 localhost\n" + "".join(f"{at} {name}\n" for name, at in addresses.items())
        )
        for each, skew_ns in zip(hosts, skews_ns, strict=True):
            switch.shell(
                f"ip link add {each.name} type veth peer name eth0 netns {each.keeper}; "
                f"ip link set {each.name} master bridge0 up"
            )
            each.shell(
                f"ip address add {addresses[each.name]}/24 dev eth0; ip link set eth0 up; "
                f"mount --bind {names} /etc/hosts; mount -t sysfs sysfs /sys"
            )
            flags = ("-shared", "-fPIC", f"-DSKEW_NS={skew_ns}LL")
            # One path on all hosts, because launchers copy the first one's variables to the rest.
            each.shell(f"cp {program(folder, SKEW, *flags, name='skew.c')} /dev/shm/skew.so")
            each.skew = ("env", "LD_PRELOAD=/dev/shm/skew.so")
        remote_shell = folder / "rsh"
        cases = "".join(
            f'{each.name}) exec env -i "PATH=$PATH" "HOME=$HOME" {shlex.join(each.enter())} sh -c "$*";;\n'
            for each in hosts
        )
        remote_shell.write_text(f"#!/bin/sh\nhost=$1; shift\ncase $host in\n{cases}esac\nexit 255\n")
        remote_shell.chmod(0o755)
        yield Cluster(hosts, remote_shell)


# Writes its rank plus one bytes. Given a file's name, waits for that and writes 100. Then works for WORK_MS.
RANK = r"""
#include <time.h>
__attribute__((noinline)) void work(int ms) {
    for (clock_t end = clock() + ms * 1000L; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}
int main(int count, char **words) {
    const char *names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}, *rank = NULL;
    for (int i = 0; !rank; i++) rank = getenv(names[i]);
    int out = open("/dev/null", O_WRONLY);
    put(out, atoi(rank) + 1);
    if (count > 1) {
        char ready[32];
        snprintf(ready, sizeof ready, "ready%s", rank);
        close(create(ready));
        while (access(words[1], F_OK) != 0) usleep(10000);
        put(out, 100);
    }
    work(getenv("WORK_MS") ? atoi(getenv("WORK_MS")) : 0);
}
"""


def rank_program(folder):
    return program(folder, RANK, name="rank.c")


def wait_for_ranks(folder, ranks):
    wait_until(lambda: all((folder / f"ready{rank}").exists() for rank in ranks), "the ranks to start")


def written(trace):
    """The bytes that each rank has written."""
    return dict(
        trace.sql("select rank, sum(bytes) from io where path = '/dev/null' and op = 'write' group by 1")
    )


def assert_whole(trace, ranks, extra=0):
    assert trace.is_complete()
    assert written(trace) == {rank: rank + 1 + extra for rank in range(ranks)}
    assert trace.value("select count(*) = count(distinct process) from processes")
    assert (
        trace.sql("select code, message from diagnostics where severity = 'loss' or code like 'rank%'") == []
    )
