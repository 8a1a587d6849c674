"""What the packages hold beside the executable. scripts/check-packages installs the packages themselves."""

import re
from collections import defaultdict

import pytest
from harness import ROOT, needs, record, run, wakeline

GLIBC = ("libc.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1")


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    assert wakeline("write-manuals", prefix).returncode == 0
    return prefix / "share"


@pytest.fixture(scope="module")
def flags():
    """Those that each public command's own help lists."""
    commands = set(re.findall(r"^  (\w+)  ", wakeline("--help").stdout, re.M)) - {"help"}
    assert {"run", "report"} <= commands
    return {
        command: set(re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", wakeline(command, "--help").stdout, re.M))
        for command in commands
    }


@needs("groff")
def test_each_command_has_a_man_page_with_its_flags(share, flags):
    pages = share / "man/man1"
    assert {page.stem.split("-")[1] for page in pages.glob("wakeline-*.1")} == set(flags)
    for command, expected in flags.items():
        page = run(
            "groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=9999n", pages / f"wakeline-{command}.1"
        )
        assert (page.returncode, page.stderr) == (0, "")
        assert expected <= set(re.findall(r"--[\w-]+", page.stdout))


BASH = """source "$0/bash-completion/completions/wakeline"
    read -ra COMP_WORDS <<<"$1"; [[ $1 == *" " ]] && COMP_WORDS+=("")
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _wakeline wakeline "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\\n' "${COMPREPLY[@]}" """
FISH = "source $argv[1]/fish/vendor_completions.d/wakeline.fish; complete -C $argv[2]"


@pytest.mark.parametrize(
    "shell",
    [
        pytest.param(["bash", "-c", BASH], id="bash"),
        pytest.param(["fish", "--no-config", "-c", FISH], id="fish", marks=needs("fish")),
    ],
)
def test_completions_offer_what_is_public(shell, share, flags):
    def offered(line):
        return {choice.split("\t")[0] for choice in run(*shell, share, line).stdout.splitlines()}

    assert {word for word in offered("wakeline ") if not word.startswith("-")} == {*flags, "help"}
    assert offered("wakeline run --") == flags["run"]
    assert offered("wakeline export --format perf") == {"perfetto"}


@needs("zsh")
def test_zsh_reads_its_completions(share, flags):
    script = share / "zsh/site-functions/_wakeline"
    assert run("zsh", "-n", script).returncode == 0
    assert set().union(*flags.values()) <= set(re.findall(r"--[\w-]+", script.read_text()))


def test_the_wheel_takes_its_version_from_the_executable():
    tomllib = pytest.importorskip("tomllib")
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert "version" in settings["project"]["dynamic"]
    crate = tomllib.loads((ROOT / settings["tool"]["maturin"]["manifest-path"]).read_text())["package"]
    assert crate["version"] == {"workspace": True}
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert wakeline("--version").stdout.split() == [settings["project"]["name"], version]


def definitions(library):
    """For each name, the address of each version. The default one starts with @@."""
    found = defaultdict(dict)
    symbols = run("nm", "-D", "--defined-only", library).stdout
    for address, name, version in re.findall(r"^(\w+) [TWi] (\w+)(\S*)$", symbols, re.M):
        found[name][version] = address
    return found


def test_hooks_have_the_versions_of_glibc(tmp_path):
    """A function with two ABIs needs a hook for each. Any other must have no version, so as to match all."""
    ours = definitions(record(tmp_path, "printenv", "LD_PRELOAD").result.stdout.strip())
    with_two_abis = {}
    for library in GLIBC:
        for name, versions in definitions(run("cc", f"-print-file-name={library}").stdout.strip()).items():
            if name in ours and len(set(versions.values())) > 1:
                with_two_abis[name] = set(versions)
    assert "posix_spawn" in with_two_abis
    assert {name: set(versions) for name, versions in ours.items() if set(versions) != {""}} == with_two_abis
