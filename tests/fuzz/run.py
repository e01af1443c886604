"""Fuzzes one target with atheris: `python -m tests.fuzz.run TARGET FOLDER [libFuzzer's flags]`.

The folder keeps the corpus from run to run, and any finding. To see one again, give its file after the folder.
"""

import random
import shutil
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["checker"], enable_loader_override=False):
    import checker.check
    import checker.float32.lowering
    import checker.rules.fold
    import checker.rules.lemma
    import checker.statement.joined
    import checker.statement.ties  # noqa: F401

from tests.fuzz.targets import TARGETS

DEFAULTS = "-max_total_time=120", "-timeout=30", "-rss_limit_mb=2000", "-max_len=16384", "-print_final_stats=1"


def main(name, folder, *flags):
    corpus, scratch = Path(folder, name), Path(folder, f"{name}-files")
    shutil.rmtree(scratch, ignore_errors=True)
    for path in corpus, scratch:
        path.mkdir(parents=True, exist_ok=True)
    target = TARGETS[name](scratch)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)

    def mutate(data, most, seed):
        """Most changes of bytes only break the syntax, so the target makes three in four by its structure."""
        rng = random.Random(seed)
        changed = target.mutated(data, rng) if rng.random() < 0.75 else None
        return changed[:most] if changed else atheris.Mutate(data, most)

    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    arguments = [name, *DEFAULTS, f"-artifact_prefix={Path(folder, name)}-", *flags, *inputs]
    atheris.Setup(arguments, target.run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
