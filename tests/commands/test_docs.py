import shutil

import pytest

from tests.commands.running import ROOT
from tests.test_docs import fenced


@pytest.mark.parametrize("example", fenced("api.md", "python"), ids=lambda example: example.split()[1])
def test_the_api_examples_run(folder, example):
    if "torch" in example:
        pytest.importorskip("torch")
    shutil.copytree(ROOT / "proofs", folder / "proofs")
    exec(example, {})
