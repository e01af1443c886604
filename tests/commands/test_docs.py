import re
import shutil

from tests.commands.running import ROOT


def test_the_api_example_runs(folder):
    shutil.copytree(ROOT / "proofs", folder / "proofs")
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1], {})
