"""VNN-LIB 2.0 queries for tests."""


def network(name, inputs, outputs, more="", hidden="", element="real"):
    """`inputs` and `outputs` map each tensor's name to its shape."""
    ins, outs = (
        " ".join(f"(declare-{side} {tensor} {element} {list(shape)})" for tensor, shape in tensors.items())
        for side, tensors in (("input", inputs), ("output", outputs))
    )
    return f"(declare-network {name} {more} {ins} {hidden} {outs})"


def query(networks, conditions):
    return "\n".join(["(vnnlib-version <2.0>)", *networks, *(f"(assert {c})" for c in conditions)]) + "\n"


def box(tensor, size, low, high):
    return [f"(and (>= {tensor}[0,{i}] {low}) (<= {tensor}[0,{i}] {high}))" for i in range(size)]


def same(left, right, indices):
    return [f"(== {left}[0,{i}] {right}[0,{i}])" for i in indices]
