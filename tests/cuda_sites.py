"""Compares the sites of CUDA calls with the comments in their source."""

import re

from nvidia_kit import SOURCES


def assert_sites_are_as_marked(trace, name, calls, mark="site"):
    """`calls` is a condition that chooses one row for each line with a `// MARK: FUNCTION`."""
    lines = enumerate((SOURCES / name).read_text().splitlines(), 1)
    marked = [
        (found[1], name, number) for number, line in lines if (found := re.search(rf"// {mark}: (\w+)", line))
    ]
    sites = trace.sql(
        f"""select regexp_extract(site, '^(?:void )?(\\w+)', 1), parse_filename(site_file), site_line
            from calls where api = 'cuda' and {calls} order by start_ns"""
    )
    assert marked and sites == marked, f"found {sites}, marked {marked}"
