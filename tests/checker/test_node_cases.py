"""The operators against the cases that the onnx package defines for its backends."""

import re
import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from checker.errors import InputError
from checker.readers.lowering import OPSETS, kind, lower
from checker.readers.operators import OPERATORS
from tests.models import run_graph

# What docs/models.md says is refused.
REFUSALS = re.compile(
    "element type|NaN|training_mode|runtimes differ|may round|overflows|empty|must hold floats"
    "|constant of integers|logarithm|cubic|tf_crop_and_resize|antialias|keep_aspect_ratio_policy"
)


@cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases()
    found = defaultdict(list)
    for case in collected:
        if len(nodes := case.model.graph.node) == 1 and all(
            info.type.HasField("tensor_type") for info in case.model.graph.input
        ):
            found[kind(nodes[0])].append(case)
    return found


def arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.asarray(v) for v in values]


def evaluate(case, variables):
    """With so many of the first inputs as variables, where they are finite floats, and the rest as constants."""
    proto, point = ModelProto(), [0.0]
    proto.CopyFrom(case.model)
    for opset in proto.opset_import:  # a case has the oldest opset that defines its operator as it is today
        opset.version = opset.version if opset.domain else max(opset.version, OPSETS[0])
    graph = proto.graph
    for position, (info, value) in enumerate(zip(graph.input, arrays(case.data_sets[0][0]), strict=True)):
        if position < variables and value.dtype.kind == "f" and value.size and np.isfinite(value).all():
            point += value.ravel().tolist()
        else:
            graph.initializer.append(numpy_helper.from_array(value, info.name))
    if kind(graph.node[0]) != "Split":
        del graph.output[1:]
    graph.input.insert(0, helper.make_tensor_value_info("unused", TensorProto.FLOAT, [1]))
    names = [f"{info.name} as floats" for info in graph.output]
    for info, name in zip(graph.output, names, strict=True):
        graph.node.append(helper.make_node("Cast", [info.name], [name], to=TensorProto.DOUBLE))
    lowered = lower(proto, 0, names)
    return run_graph(lowered.graph, [point])[0], [port.shape for port in lowered.outputs]


# Each case of the casts holds NaN or a type that is not read, and Scaler has none.
@pytest.mark.parametrize("operator", sorted(OPERATORS.keys() - {"Cast", "CastLike", "ai.onnx.ml.Scaler"}))
@pytest.mark.filterwarnings("ignore:divide by zero")  # a power of zero goes through its logarithm
def test_the_cases_pass_or_are_refused_for_a_stated_reason(operator):
    passed = 0
    for case in cases()[operator]:
        expected = arrays(case.data_sets[0][1])[: None if operator == "Split" else 1]
        for variables in range(min(len(case.model.graph.input), 2) + 1):
            try:
                values, shapes = evaluate(case, variables)
            except InputError as error:
                assert REFUSALS.search(str(error)) or (variables and "must be a constant" in str(error)), case.name
                continue
            flat = np.concatenate([array.ravel().astype(float) for array in expected])
            coarse = any(array.dtype == np.float16 for array in expected)
            np.testing.assert_allclose(values, flat, 1e-3, 1e-2 if coarse else 1e-4, err_msg=case.name)
            assert shapes == [array.shape for array in expected], case.name
            passed += 1
    assert passed
