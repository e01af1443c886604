"""Measures how each interface's time and memory grow when one size of its input is ten times the usual.

python -m benchmarks.growth [--interfaces NAME,...] [--axes NAME,...] [--record FILE.csv]

Nothing large is imported or built here: on Linux, a child's peak memory is never reported below its parent's.
"""

import argparse
import csv
import resource
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from benchmarks.process import run_limited

LIMIT = 120  # seconds, for one process
REPEATS = 2  # of the runs that every ratio of a row is divided by; the least counts
NOISE = 0.05, 5  # seconds and megabytes: a smaller difference from start-up counts as this much
JITTER = 0.1  # likewise, as a share of the CPU time of start-up


@dataclass(frozen=True)
class Size:
    """The arguments of benchmarks.sized."""

    inputs: int = 784
    width: int = 100
    depth: int = 5
    outputs: int = 10
    disjuncts: int = 100
    pairs: int = 0
    instances: int = 1


@dataclass(frozen=True)
class Axis:
    usual: Size
    large: Size
    work: str  # how many times as much there is to do


TINY, USUAL = Size(16, 16, 2, 2, 2), Size()
AXES = {
    "width": Axis(USUAL, replace(USUAL, width=1000), "weights x40, root bounds x400"),
    "depth": Axis(USUAL, replace(USUAL, depth=50), "weights x5, root bounds x50"),
    "inputs": Axis(USUAL, replace(USUAL, inputs=7840), "x10"),
    "outputs": Axis(USUAL, replace(USUAL, outputs=100), "last layer x10"),
    "disjuncts": Axis(USUAL, replace(USUAL, disjuncts=1000), "x10"),
    "leaves": Axis(replace(TINY, pairs=8), replace(TINY, pairs=10), "about x16"),
    "instances": Axis(USUAL, replace(USUAL, instances=10), "x10"),
}
MODEL = "width", "depth", "inputs", "outputs"
QUERY = *MODEL, "disjuncts"
PROOF = *QUERY, "leaves"

REQUIREMENT = """
import numpy, verifier
result = verifier.robustness("model.onnx", numpy.load("point.npy"), 1e-4).verify("out/robust.vnnlib")
raise SystemExit(result.exit_code())
"""
MODULE = """
import onnx, torch, verifier
arrays = [torch.tensor(onnx.numpy_helper.to_array(a)) for a in onnx.load("model.onnx").graph.initializer]
layers = []
for weight, bias in zip(arrays[::2], arrays[1::2]):
    layers += torch.nn.Linear(*weight.T.shape), torch.nn.ReLU()
    layers[-2].load_state_dict({"weight": weight, "bias": bias})
raise SystemExit(verifier.verify(torch.nn.Sequential(*layers[:-1]), "safe0.vnnlib").exit_code())
"""


@dataclass(frozen=True)
class Interface:
    command: str  # run in the instance's folder, in which out/ is empty
    axes: Sequence[str]
    exit_code: int = 0
    needs: str | None = None  # the interface whose files it reads
    repeats: int = REPEATS


SAFE, UNSAFE = "model.onnx safe0.vnnlib", "model.onnx unsafe.vnnlib"
REPORTS = "--junit out/junit.xml --summary out/summary.md --evidence out/evidence.json"
INTERFACES = {
    "unsat": Interface(f"verify {SAFE}", PROOF),
    "emit-proof": Interface(f"verify {SAFE} --emit-proof cert.json", PROOF),
    "float32": Interface(f"verify {SAFE} --float32", PROOF),
    "reuse": Interface(f"verify {SAFE} --reuse cert.json", PROOF, needs="emit-proof"),
    "sat": Interface(f"verify {UNSAFE}", QUERY, 1),
    "counterexamples": Interface(f"verify {UNSAFE} --counterexamples 20", QUERY, 1),
    "check-proof": Interface("check-proof cert.json", PROOF, needs="emit-proof"),
    "explain": Interface("nnproof explain cert.json", PROOF, needs="emit-proof"),
    "batch": Interface("nnproof batch instances.csv --results out/results.csv", ("width", "instances")),
    "gate": Interface("nnproof gate gate.toml", (*PROOF, "instances")),
    "check-only": Interface("nnproof gate gate.toml --check-only", (*PROOF, "instances"), needs="gate"),
    "bundle": Interface(
        f"nnproof gate gate.toml --check-only --bundle out/bundle {REPORTS}",
        ("width", "inputs", "disjuncts", "instances"),
        needs="gate",
    ),
    "inspect": Interface("nnproof inspect model.onnx", MODEL),
    "supports": Interface("nnproof supports --onnx-operators", ()),
    "bounds": Interface(f"nnproof bounds {SAFE} --gap 0.5 --only 0", QUERY),
    "radius": Interface("nnproof radius model.onnx point.npy --max 0.0001", MODEL),
    "vnncomp": Interface(f"nnproof vnncomp {SAFE} out/result.txt", ("width", "leaves")),
    "requirement": Interface(f"python -c {shlex.quote(REQUIREMENT)}", MODEL),
    "module": Interface(f"python -c {shlex.quote(MODULE)}", ("width", "depth"), repeats=1),
}


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


Costs = dict[tuple[str, Size], Cost]


def measure(command: str, folder: Path, exit_code: int = 0) -> Cost:
    """A wrong answer ends the benchmark, since its time would mean nothing."""
    program, *arguments = shlex.split(command)
    path = sys.executable if program == "python" else Path(sysconfig.get_path("scripts"), program)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    finished = run_limited([path, *arguments], LIMIT, folder, {})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if finished.exit_code != exit_code:
        raise SystemExit(f"{command} in {folder.name}: exit code {finished.exit_code}\n{finished.stderr}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(cpu, finished.seconds, finished.peak_megabytes)


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.costs: Costs = {}

    def instance(self, size: Size) -> Path:
        numbers = [*map(str, astuple(size))]
        folder = self.folder / "-".join(numbers)
        if not folder.exists():
            measure(shlex.join(["python", "-m", "benchmarks.sized", str(folder), *numbers]), Path(__file__).parents[1])
        return folder

    def run(self, name: str, size: Size, repeated: bool = False) -> None:
        if (name, size) in self.costs:
            return
        interface, folder, costs = INTERFACES[name], self.instance(size), []
        if interface.needs:
            self.run(interface.needs, size)
        for _ in range(interface.repeats if repeated else 1):
            for written in ["out", "stored"] if name == "gate" else ["out"]:
                shutil.rmtree(folder / written, ignore_errors=True)
            (folder / "out").mkdir()
            costs.append(measure(interface.command, folder, interface.exit_code))
        self.costs[name, size] = Cost(*map(min, zip(*map(astuple, costs), strict=True)))

    def row(self, name: str, axes: Sequence[str]) -> None:
        chosen = [AXES[axis] for axis in axes if axis in INTERFACES[name].axes]
        for size in TINY, USUAL, *(axis.usual for axis in chosen):
            self.run(name, size, repeated=True)
        for axis in chosen:
            self.run(name, axis.large)


def growth(start: Cost, usual: Cost, large: Cost) -> tuple[float, float]:
    """Of the CPU time and the peak memory, beyond those of start-up."""

    def beyond(cost: Cost) -> tuple[float, float]:
        seconds, megabytes = cost.cpu_seconds - start.cpu_seconds, cost.peak_megabytes - start.peak_megabytes
        return max(seconds, NOISE[0], JITTER * start.cpu_seconds), max(megabytes, NOISE[1])

    (seconds, megabytes), (more_seconds, more_megabytes) = beyond(usual), beyond(large)
    return more_seconds / seconds, more_megabytes / megabytes


def table(costs: Costs, names: Sequence[str], axes: Sequence[str]) -> Iterator[str]:
    def line(*cells: str) -> str:
        return f"| {' | '.join(cells)} |"

    def whole(cost: Cost) -> str:
        return f"{cost.cpu_seconds:.2f}, {cost.wall_seconds:.2f}, {cost.peak_megabytes:.0f}"

    def ratios(name: str, axis: str) -> str:
        if axis not in INTERFACES[name].axes:
            return ""
        return "{:.0f} / {:.0f}".format(*growth(*(costs[name, s] for s in (TINY, AXES[axis].usual, AXES[axis].large))))

    yield line("Interface", "Start-up", "Usual", *(axis.capitalize() for axis in axes))
    yield "|---" + "|--:" * (2 + len(axes)) + "|"
    yield line("*the work*", "", "", *(AXES[axis].work for axis in axes))
    for name in names:
        yield line(name, whole(costs[name, TINY]), whole(costs[name, USUAL]), *(ratios(name, axis) for axis in axes))
    yield ""
    yield "Start-up (a tiny instance) and the usual one: CPU seconds, wall seconds and peak MB of the whole process."
    yield "Each axis: how many times the CPU time / the peak memory grows, with start-up subtracted."
    yield f"Less than {NOISE[0]} s, {JITTER:.0%} of start-up's time or {NOISE[1]} MB beyond it counts as that much."


def record(costs: Costs, path: Path) -> None:
    with path.open("w", newline="") as file:
        rows = [(name, *astuple(size), *astuple(cost)) for (name, size), cost in costs.items()]
        csv.writer(file).writerows([("interface", *Size.__annotations__, *Cost.__annotations__), *rows])


def some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
        return text.split(",")

    return names


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__.splitlines()[0])
    for flag, known in ("--interfaces", [*INTERFACES]), ("--axes", [*AXES]):
        parser.add_argument(flag, type=some_of(known), default=known, help=f"some of {','.join(known)}")
    parser.add_argument("--record", type=Path, help="write each run's sizes and costs there, as CSV")
    args = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for name in args.interfaces:
            bench.row(name, args.axes)
            if args.record is not None:
                record(bench.costs, args.record)
    print(*table(bench.costs, args.interfaces, args.axes), sep="\n")


if __name__ == "__main__":
    main()
