"""Lints the CI recipes, offline, and runs their scripts."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from tests.commands.running import ROOT
from tests.gate.manifests import check, manifest

RECIPES = ROOT / "recipes"
WORKFLOWS = sorted(RECIPES.glob("github-*.yml"))
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
SCRIPTS = [step for step in ACTION["runs"]["steps"] if "run" in step]
GITLAB = yaml.safe_load((RECIPES / "gitlab-ci.yml").read_text())["gate"]
PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def run(*command, script=None, **environment):
    environment = os.environ | {"PATH": PATH, "PYTHONPATH": str(ROOT)} | environment
    return subprocess.run(command, input=script, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    "schema, files",
    [
        ("github-actions", [ROOT / "action.yml"]),
        ("github-workflows", WORKFLOWS),
        ("gitlab-ci", [RECIPES / "gitlab-ci.yml"]),
    ],
)
def test_the_published_schemas(schema, files):
    linted = run(sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}", *files)
    assert linted.returncode == 0, linted


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the path")
def test_actionlint():
    """With the action as a local one, so that its inputs are checked too."""
    shutil.copy(ROOT / "action.yml", ".")
    run("git", "init")
    Path(".github/workflows").mkdir(parents=True)
    for path in WORKFLOWS:
        Path(".github/workflows", path.name).write_text(path.read_text().replace("OWNER/nnproof@COMMIT", "./"))
    linted = run("actionlint")
    assert linted.returncode == 0, linted


@pytest.mark.parametrize("script", [*(step["run"] for step in SCRIPTS), "\n".join(GITLAB["script"])], ids=range(3))
def test_shellcheck(script):
    linted = run("shellcheck", "--shell=bash", "-", script=script)
    assert linted.returncode == 0 and "${{" not in script, linted


def action(**inputs):
    """Runs the gate's step as a runner would."""
    Path("temp/nnproof/bin").mkdir(parents=True, exist_ok=True)
    Path("temp/nnproof/bin/nnproof").unlink(missing_ok=True)
    Path("temp/nnproof/bin/nnproof").symlink_to(shutil.which("nnproof", path=PATH))
    values = {f"${{{{ inputs.{name} }}}}": inputs.get(name, each["default"]) for name, each in ACTION["inputs"].items()}
    environment = {name: values[expression] for name, expression in SCRIPTS[-1]["env"].items()}
    return run("bash", "-eo", "pipefail", "-c", SCRIPTS[-1]["run"], RUNNER_TEMP="temp", **environment).returncode


def test_the_action_passes_its_inputs_on_as_text():
    name = "-$(touch ran) `touch ran`; 'a' \"b\" *"
    manifest(check("safe"))
    assert action() == 3 and Path("gate-reports/junit.xml").exists()
    assert action(**{"check-only": "yes"}) == 2
    shutil.move("gate.toml", name)
    assert action(manifest=name, reports=f"{name}r", bundle=f"{name}b", timeout="60", **{"check-only": "false"}) == 0
    assert Path(f"{name}r/evidence.json").exists() and Path(f"{name}b/recheck.py").exists() and not Path("ran").exists()


def test_the_gitlab_job_writes_what_it_uploads():
    manifest(check("unsafe"))
    assert run("bash", "-c", GITLAB["script"][-1]).returncode == 1
    assert Path(GITLAB["artifacts"]["reports"]["junit"]).exists()


@pytest.mark.parametrize("attributes", [RECIPES / "gitattributes", ROOT / ".gitattributes", None])
def test_a_checkout_that_converts_line_ends_leaves_the_files_alone(attributes):
    if attributes is not None:
        shutil.copy(attributes, ".gitattributes")
    original = Path("safe.vnnlib").read_bytes()
    for command in "init", "add .", "checkout-index --all --prefix=out/":
        assert run("git", "-c", "core.autocrlf=true", *command.split()).returncode == 0
    assert (Path("out/safe.vnnlib").read_bytes() == original) == (attributes is not None)
