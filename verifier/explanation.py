"""What a result means, in the words that the summary, the gate and the batch all use."""

from verifier.result import Result, Verdict


def explanation(result: Result) -> str:
    if result.witness is not None:
        if not result.witness.exact:
            return "the counterexample holds in onnxruntime only; the exact replay over the reals does not confirm it"
        if not result.witness.onnxruntime:
            return "the counterexample holds over the reals, by exact replay; onnxruntime does not confirm it"
        return "the counterexample is confirmed both by exact replay over the reals and in onnxruntime"
    if result.empty_region:
        return "the input region is empty, so nothing is shown about the model; look for bounds that contradict"
    if result.verdict is Verdict.UNSAT and result.semantics == "float32":
        return "the property holds in float32 and over the reals, and the checker has accepted the proof"
    if result.verdict is Verdict.UNSAT:
        return "the property holds over the reals, and the checker has accepted the proof"
    return result.reason or ("the time ran out" if result.verdict is Verdict.TIMEOUT else "the search gave up")
