"""Writes two_relus.onnx, a network small enough to check its certificate by hand.

b = (2 x1 + x2, -x1 + x2),  f = relu(b),  y = -f1 + 2 f2
"""

from pathlib import Path

import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
two_relus (float[1, 2] x) => (float[1, 1] y)
<float[2, 2] hidden_weights = {2, 1, -1, 1}, float[1, 2] output_weights = {-1, 2}>
{
    b = Gemm <transB = 1> (x, hidden_weights)
    f = Relu (b)
    y = Gemm <transB = 1> (f, output_weights)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("two_relus.onnx"))
