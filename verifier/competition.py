"""One instance, by the rules of VNN-COMP."""

from pathlib import Path

from checker.errors import InputError
from verifier.api import verify
from verifier.atomic import atomic_write
from verifier.cli.output import as_text
from verifier.files import writing
from verifier.instances import locate, models_of
from verifier.options import Options
from verifier.result import Result, Verdict
from verifier.watchdog import Watchdog


def run_instance(onnx: str, vnnlib: Path, result_file: Path, options: Options) -> Result:
    """`onnx` is as in instances.csv. The result file holds a true word whenever the process is killed."""

    def write(text: str) -> None:
        with writing(result_file), atomic_write(result_file) as file:
            file.write(f"{text}\n".encode())

    def conclude(result: Result) -> int:
        # The judges replay a witness in onnxruntime, and one that holds only over the reals would count as wrong.
        write(Verdict.UNKNOWN if result.witness and not result.witness.onnxruntime else as_text(result))
        return 0

    if result_file.name.removesuffix(".gz").endswith((".onnx", ".vnnlib")):
        raise InputError(f"{result_file} is named as a model or a property is: the result file comes third")
    write(Verdict.TIMEOUT)
    try:
        with Watchdog(options.timeout, conclude) as watchdog:
            result = verify(models_of(onnx, Path(), locate(vnnlib)), locate(vnnlib), options=options, watchdog=watchdog)
    except Exception:
        write("error")
        raise
    conclude(result)
    return result
