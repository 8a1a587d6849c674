"""Where settings come from, and how they may be written."""

import codecs
import json
import os
import socket

import pytest
from harness import ROOT, assert_refused, record, wakeline


def listing(folder, *flags, **variables):
    return wakeline("list", "settings", "--json", *flags, cwd=folder, env={**os.environ, **variables})


def values(folder, *flags, **variables):
    result = listing(folder, *flags, **variables)
    assert result.returncode == 0, result.stderr
    return {row["name"]: row["value"] for row in json.loads(result.stdout) if row["source"] != "default"}


def test_flags_beat_variables_and_variables_beat_the_file(tmp_path):
    (tmp_path / "wakeline.toml").write_text(
        'interval = "1s"\nfold_under = "1s"\nkeep-last = "1s"\nregion = "r"'
    )
    environment = {**os.environ, "WAKELINE_FOLD_UNDER": "2s", "WAKELINE_KEEP_LAST": "2s"}
    trace = record(
        tmp_path, "true", settings=["--keep-last", "9s", "--keep-last", "3s", "--region="], env=environment
    )
    recorded = json.loads((trace.path / "wakeline.json").read_text())["settings"]
    assert [recorded[name] for name in ("interval", "fold-under", "keep-last", "region", "spool-size")] == [
        "1s",
        "2s",
        "3s",
        None,
        "2GiB",
    ]


def test_each_setting_has_a_flag_a_variable_a_key_and_a_row_in_the_docs(tmp_path):
    samples = {
        "on|off": "off",
        "DURATION": "7s",
        "SIZE": "7MiB",
        "DELAY:LENGTH[:REPEAT]": "1s:2s:3",
        "A..B": "1..2",
        "main|all": "all",
        "device|kernel": "kernel",
    }
    docs, help_text = (ROOT / "docs/settings.md").read_text(), wakeline("run", "--help").stdout
    for row in json.loads(listing(tmp_path).stdout):
        name, sample = row["name"], "io" if row["name"] == "disable" else samples.get(row["takes"], "7")
        (tmp_path / "file.yaml").write_text(f'{name}: "{sample}"')
        by_flag = values(tmp_path, row["flag"], sample)
        assert by_flag in ({name: sample}, {name: [sample]})
        assert (
            by_flag
            == values(tmp_path, **{row["variable"]: sample})
            == values(tmp_path, WAKELINE_CONFIG="file.yaml")
        )
        assert row["help"] in help_text and f"| `{row['flag']}` |" in docs and row["help"] in docs


@pytest.mark.parametrize(
    "name, value, spellings",
    [
        (
            "delay",
            "1s500ms",
            ["1.5s", "1.5 s", "1500ms", " 1500 MS\r", "1s 500ms", "1.5 seconds", "1500000µs"],
        ),
        ("delay", "2m", ["2m", "2M", "2min", "120s"]),
        ("max-size", "2GiB", ["2GiB", "2 gib", "2048MiB", "2147483648"]),
        ("max-size", "1500MB", ["1.5GB", "1.5 G"]),
        ("start", "on", ["on", "TRUE", "Yes", "1"]),
        ("start", "off", ["Off", "false", "NO", "0"]),
        ("steps", "3..5", ["3..5", "3-5", "3 .. 5", "3..=5"]),
        ("ranks", ["0", "4..7", "9.."], ["0,4-7,9..", "0 4..7 9..", "0, 4-7, 9-,"]),
        ("disable", ["io", "gpu"], ["io,gpu", "IO, Gpu", "io gpu"]),
        ("period", ["0s:1s:1", "2s:3s:0"], ["0:1s,2s:3s:0", "0s : 1 s, 2 s:3 s:0"]),
        ("exclude-path", ["*.{a,b}", "/x y"], ["*.{a,b},/x y", "*.{a,b}, /x y"]),
    ],
)
def test_spellings(name, value, spellings, tmp_path):
    for spelling in spellings:
        assert values(tmp_path, f"--{name}={spelling}") == {name: value}, spelling


TOML = '# café\nstart = false\ndisable = ["io", "gpu"]\nranks = [0, 2]\nregion = "é"\n'
YAML = "---\n# café\nstart: OFF\ndisable:\n  - io\n  - gpu\nranks: 0, 2\nregion: é\n"


@pytest.mark.parametrize(
    "name, text", [("a.toml", TOML), ("a.conf", TOML), ("a.yaml", YAML), ("a.YML", YAML)]
)
@pytest.mark.parametrize(
    "mark, encoding", [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_files_as_editors_save_them(name, text, mark, encoding, tmp_path):
    for line_end in ("\n", "\r\n"):
        (tmp_path / name).write_bytes(mark + text.replace("\n", line_end).encode(encoding))
        assert values(tmp_path, "--config", name) == {
            "start": "off",
            "disable": ["io", "gpu"],
            "ranks": ["0", "2"],
            "region": "é",
        }


@pytest.mark.parametrize(
    "name, text, words",
    [
        ("wakeline.toml", b'duraton = "1s"', ["duraton", "duration"]),
        ("wakeline.toml", b"\ndelay = 1s", ["line 2", "quotes"]),
        ("wakeline.toml", b"delay = 5", ["delay in wakeline.toml", "unit"]),
        ("wakeline.toml", b'delay = ["1s", "2s"]', ["one value"]),
        ("wakeline.toml", b'[run]\ndelay = "1s"', ["section"]),
        ("wakeline.toml", b'keep-last = "1s"\nkeep_last = "2s"', ["twice"]),
        ("wakeline.toml", b'region = "caf\xe9"', ["UTF-8"]),
        ("wakeline.toml", b"a = " + b"[" * 100_000, ["TOML"]),
        ("wakeline.toml", b"#" * 300_000, ["256 KiB"]),
        ("a.yaml", b"exclude_paths: /proc", ["exclude_paths", "exclude-path"]),
        ("a.yaml", b"include-path: *.h5", ["YAML", "quote"]),
        ("a.yaml", b"a: " + b"[" * 100_000, ["YAML"]),
        ("a.yaml", b"output: 007", ["quotes"]),
        ("a.yaml", b"just words", ["no keys"]),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_before_the_program_starts(name, text, words, tmp_path):
    (tmp_path / name).write_bytes(text)
    flags = [] if name == "wakeline.toml" else ["--config", name]
    assert_refused(wakeline("run", *flags, "touch", "ran", cwd=tmp_path), name, *words, status=125)
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize(
    "flag, words",
    [
        ("--config=absent.toml", ["absent.toml"]),
        ("--delay=1,5s", ["--delay", "1.5s"]),
        ("--start=maybe", ["on or off"]),
        ("--disable=regoins", ["did you mean regions"]),
        ("--steps=5..3", ["lower"]),
        ("--period=1s", ["DELAY:LENGTH"]),
        ("--period=1s:0s", ["above zero"]),
        ("--period=1s:1s:0,1s:1s", ["for ever"]),
        ("--kernels=(", ["regular expression"]),
        ("--include-path=[a", ["pattern"]),
        ("--exclude-path=/proc:/sys", ["commas"]),
        ("--interval=0s", ["1ms"]),
        ("--max-size=500", ["256KiB"]),
        ("--output=a-%nope", ["%host"]),
        ("--output=%env{UNSET_HERE}", ["UNSET_HERE"]),
    ],
)
def test_a_bad_value_is_refused_before_the_program_starts(flag, words, tmp_path):
    assert_refused(wakeline("run", flag, "touch", "ran", cwd=tmp_path), *words, status=125)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "flags, value",
    [
        ("--torch-ops", "on"),
        ("--strict-timestamps --torch-ops", "on"),
        ("--torch-ops No", "off"),
        ("", "off"),
    ],
)
def test_a_switch_does_not_take_the_command_for_its_value(flags, value, tmp_path):
    result = wakeline("run", "-o", "t", *flags.split(), "echo", "--torch-ops", "x", "--", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "--torch-ops x --\n"), result.stderr
    assert json.loads((tmp_path / "t/wakeline.json").read_text())["settings"]["torch-ops"] == value


@pytest.mark.parametrize("flags", ["--torch-ops onn -o t", "-o t --torch-ops onn"])
def test_a_mistyped_value_is_not_taken_for_the_command(flags, tmp_path):
    assert_refused(
        wakeline("run", *flags.split(), "--", "true", cwd=tmp_path), "torch-ops", "onn", status=125
    )


def test_misspelt_variables(tmp_path):
    for wrong, right in ("DURATON", "DURATION"), ("start", "START"), ("CONFIG_FILE", "CONFIG"):
        result = wakeline("run", "touch", "ran", cwd=tmp_path, env={**os.environ, f"WAKELINE_{wrong}": "1s"})
        assert_refused(result, f"WAKELINE_{wrong}", f"mean WAKELINE_{right}?", status=125)
    assert not os.listdir(tmp_path)
    for name in "WAKELINE_HOME", "WAKELINE_PATH", "WAKELINE_COLOUR":
        trace = record(tmp_path, "true", env={**os.environ, name: "/"})
        assert f"{name} is not a setting" in trace.result.stderr


def test_a_second_name_replaces_the_first_with_a_warning(tmp_path):
    flags = ["--region", "solve", "--region", "save"]
    assert values(tmp_path, *flags) == {"region": "save"}
    assert listing(tmp_path, *flags).stderr == 'warning: --region takes one value, so only "save" counts\n'
    assert listing(tmp_path, *flags, "--region=", "--delay=1s", "--delay=2s").stderr == ""


def test_placeholders(tmp_path):
    environment = {**os.environ, "SLURM_JOB_ID": "77", "SLURM_PROCID": "3", "CASE": "a b"}
    name = "%job/%host.%pid.%rank.%env{CASE}.100%%"
    result = wakeline("run", "-o", name, "sh", "-c", "printf $PPID", cwd=tmp_path, env=environment)
    trace = tmp_path / f"77/{socket.gethostname()}.{result.stdout}.3.a b.100%"
    assert json.loads((trace / "wakeline.json").read_text())["settings"]["output"] == name
    wakeline("export", trace, "--format", "perfetto", "-o", "%job.pftrace", cwd=tmp_path, env=environment)
    assert (tmp_path / "77.pftrace").exists()
