"""The shell steps of the GitHub Actions job, run as its runner would run them."""

import hashlib
import os

import yaml

from example import ROOT, TOOL, run

WORKFLOW = (ROOT / "examples/github/quantize.yml").read_text()


def run_job(folder, workflow=WORKFLOW, checksum=None, status=0):
    (job,) = yaml.safe_load(workflow)["jobs"].values()
    assert job["defaults"]["run"]["shell"] == "bash"
    (folder / "examples").symlink_to(ROOT / "examples")
    variables = {
        "TFLQ_URL": TOOL.as_uri(),
        "TFLQ_SHA256": checksum or hashlib.sha256(TOOL.read_bytes()).hexdigest(),
    }
    assert set(job["env"]) == set(variables)
    env = os.environ | variables | {"GITHUB_STEP_SUMMARY": str(folder / "summary.md")}
    script = "".join(step.get("run", "") for step in job["steps"])
    run("bash", "-eo", "pipefail", "-c", script, cwd=folder, env=env, status=status)


def test_the_job_leaves_a_model_and_a_summary(tmp_path):
    run_job(tmp_path)
    assert (tmp_path / "out/model_int8.tflite").read_bytes()[4:8] == b"TFL3"
    assert "top-1" in (tmp_path / "summary.md").read_text()


def test_a_failed_gate_fails_the_job_and_leaves_its_report(tmp_path):
    run_job(tmp_path, WORKFLOW.replace("--min-sqnr 20", "--min-sqnr 99"), status=1)
    assert "<failure" in (tmp_path / "out/gates.xml").read_text()


def test_another_program_is_not_run(tmp_path):
    run_job(tmp_path, checksum="0" * 64, status=1)
    assert not (tmp_path / "out").exists()
