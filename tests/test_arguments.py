"""Hooks whose assembly rebuilds a call pass on every argument, wherever the processor keeps it."""

from harness import program, record


def test_printf_and_scanf_with_more_arguments_than_registers(tmp_path):
    values = [word for n in range(10) for word in (str(n), f"{n}.5")]
    given, form = ", ".join(values), '"' + "%d %.1f " * 10 + '"'
    places = ", ".join(f"read + {n}" for n in range(10))
    source = f"""int main(void) {{
        printf({form}, {given}), fprintf(stdout, {form}, {given}), __fprintf_chk(stdout, 1, {form}, {given});
        int read[10];
        CHECK(scanf("{"%d" * 10}", {places}) == 10);
        for (int n = 0; n < 10; n++) CHECK(read[n] == n);
    }}"""
    declared = "int __fprintf_chk(FILE *, int, const char *, ...);\n"
    trace = record(tmp_path, program(tmp_path, declared + source), input="0 1 2 3 4 5 6 7 8 9")
    line = " ".join(values) + " "
    assert trace.result.stdout == 3 * line
    assert trace.value("select sum(bytes) from io where op = 'write'") == 3 * len(line)


def test_execle_with_more_arguments_than_registers(tmp_path):
    words = ", ".join(f'"{n}"' for n in range(10))
    source = f"""int main(void) {{
        char *variables[] = {{"WORD=word", NULL}};
        execle("/bin/sh", "sh", "-c", "echo $WORD $0 $* >said", {words}, NULL, variables);
    }}"""
    trace = record(tmp_path, program(tmp_path, source))
    assert (tmp_path / "said").read_text() == "word 0 1 2 3 4 5 6 7 8 9\n"
    assert trace.value("select sum(bytes) from io where op = 'write' and path like '%said'") == 25
