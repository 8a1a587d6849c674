"""Turns the Rust declarations of a vendor's constants and structures into checks for a C or C++ compiler."""

import re


def holds(condition):
    return f'static_assert({condition}, "{condition}");'


def c_type(rust):
    if array := re.fullmatch(r"\[(\w+); (\d+)\]", rust):
        return f"__typeof__({c_type(array[1])}[{array[2]}])"
    if rust.startswith("rocprofiler_"):
        return rust
    integer = re.fullmatch(r"[ui](\d+)", rust)
    return f"uint{integer[1]}_t" if integer else "void *"


def layout_checks(path, revisions=lambda name: [name]):
    """Ours may end early, and skip parts with `_` fields. `revisions` gives those that one stands for."""
    rust = path.read_text()
    constants = re.findall(r"pub const (\w+): u\d+ = (\d+);", rust)
    structures = re.findall(r"#\[repr\(C\)\]\npub struct (\w+) \{(.*?)\}", rust, re.S)
    assert constants and len(structures) == rust.count("struct ")

    lines = [holds(f"{name} == {value}") for name, value in constants]
    for name, body in structures:
        fields = re.findall(r"(?:pub (?:r#)?|^ +(?=_))(\w+): (.*),", body, re.M)
        ours = f"struct ours_{name}"
        lines.append(f"{ours} {{ {' '.join(f'{c_type(rust)} {field};' for field, rust in fields)} }};")
        for theirs in revisions(name):
            lines.append(holds(f"sizeof({ours}) <= sizeof({theirs})"))
            for field in (field for field, _ in fields if not field.startswith("_")):
                lines.append(holds(f"offsetof({ours}, {field}) == offsetof({theirs}, {field})"))
                lines.append(holds(f"sizeof((({ours} *)0)->{field}) == sizeof((({theirs} *)0)->{field})"))
    return lines
