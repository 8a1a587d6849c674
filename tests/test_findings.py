"""Real jobs with planted causes. Other load would be a finding too, so they run alone."""

import os
import shutil
from dataclasses import replace

import pytest
from finding_jobs import JOBS, TRAIN
from harness import record, report, wakeline

pytestmark = pytest.mark.alone
# A virtual machine can stall for a tenth of a second, which a short job rightly reports.
TRIES = 3
# On a fast processor, workers that decode once keep up with the trainer.
STARVED_TRAIN = replace(TRAIN, arguments=(*TRAIN.arguments, "--decode-passes", "2"))


def findings(trace):
    return report(trace)["findings"]


def causes(trace):
    return {(finding["kind"], finding["culprit"]) for finding in findings(trace)}


def settle(folder, command, is_right):
    for _ in range(TRIES):
        found = causes(record(folder, *command))
        if is_right(found):
            return
    pytest.fail(f"{command} has {found}")


def built(job, folder):
    if job.ranks and not shutil.which("mpicc.openmpi"):
        pytest.skip("needs Open MPI")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    return job.build(folder)


def each(jobs):
    return pytest.mark.parametrize("job", jobs, ids=lambda job: job.source.name)


@each([STARVED_TRAIN if job is TRAIN else job for job in JOBS if job.causes])
def test_a_cause_is_found_and_vanishes_with_its_switch(job, tmp_path):
    command = built(job, tmp_path)
    # One cause can hide another, so each is looked for with the others mended.
    for cause in job.causes:
        others = [other.switch for other in job.causes if other is not cause]
        settle(tmp_path, [*command, *others], lambda found, cause=cause: (cause.kind, cause.culprit) in found)
    kinds = {cause.kind for cause in job.causes}
    mended = [*command, *(cause.switch for cause in job.causes)]
    settle(tmp_path, mended, lambda found: not kinds & {kind for kind, _ in found})


@each([job for job in JOBS if not job.causes])
def test_a_healthy_job_has_no_finding(job, tmp_path):
    settle(tmp_path, built(job, tmp_path), lambda found: not found)


def test_the_decoy_is_not_reported_and_findings_lead_the_output(tmp_path):
    trace = record(tmp_path, *built(TRAIN, tmp_path))
    found = findings(trace)
    assert not {"small_io", "metadata_storm"} & {finding["kind"] for finding in found}
    assert [finding["saving_s"] for finding in found] == sorted(
        (each["saving_s"] for each in found), reverse=True
    )
    assert set(found[0]) == {"kind", "saving_s", "culprit", "summary", "advice", "evidence"}
    for text in (trace.result.stderr, wakeline("report", trace.path).stdout):
        headline, first = [line for line in text.splitlines() if line and not line.startswith(str(tmp_path))][
            :2
        ]
        assert "Tracing cost" in headline and "No events lost" in headline
        assert first.startswith("1. save ~") and found[0]["summary"] in first
