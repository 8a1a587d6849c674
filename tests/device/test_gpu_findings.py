"""Jobs with planted causes, on a real GPU."""

import importlib.util

import pytest
from finding_jobs import GPU_JOBS
from harness import record
from nvidia_kit import needs_gpu
from test_findings import causes

pytestmark = [needs_gpu, pytest.mark.alone]


@pytest.mark.parametrize("job", GPU_JOBS, ids=lambda job: job.name)
def test_a_cause_is_found_and_vanishes_with_its_switch(job, tmp_path):
    if job.source.suffix == ".py" and not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    command = job.build(tmp_path)
    found = causes(record(tmp_path, *command))
    assert bool(found) == bool(job.causes), found
    for cause in job.causes:
        assert (cause.kind, cause.culprit) in found
        assert cause.kind not in {kind for kind, _ in causes(record(tmp_path, *cause.mended(command)))}
