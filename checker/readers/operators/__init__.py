"""The ONNX operators that can be read: one function for each, from a node to the tensor that it computes."""

from checker.readers.node import Operator
from checker.readers.operators import arithmetic, folding, layout, normalization, pooling, windows

OPERATORS: dict[str, Operator] = {
    "Add": arithmetic.add,
    "AveragePool": pooling.average_pool,
    "BatchNormalization": normalization.batch_normalization,
    "Cast": folding.cast,
    "Concat": layout.concat,
    "Constant": folding.literal,
    "ConstantOfShape": folding.constant_of_shape,
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    "Div": arithmetic.div,
    "Dropout": layout.dropout,
    "Expand": layout.expand,
    "Flatten": layout.flatten,
    "Gather": layout.gather,
    "Gemm": arithmetic.gemm,
    "GlobalAveragePool": pooling.global_average_pool,
    "Identity": layout.identity,
    "MatMul": arithmetic.matmul,
    "MaxPool": pooling.max_pool,
    "Mul": arithmetic.mul,
    "Neg": arithmetic.neg,
    "Pad": layout.pad,
    "Relu": arithmetic.relu,
    "Reshape": layout.reshape,
    "Shape": folding.shape,
    "Slice": layout.slice_,
    "Squeeze": layout.squeeze,
    "Sub": arithmetic.sub,
    "Transpose": layout.transpose,
    "Unsqueeze": layout.unsqueeze,
}
