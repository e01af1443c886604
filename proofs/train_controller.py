"""Trains controller.onnx, an adaptive cruise control that imitates the intelligent driver model.

Inputs: the gap to the car ahead (m), our speed (m/s), and the speed at which the gap closes (m/s).
Output: the acceleration to command (m/s^2).

The run is seeded, but another processor or torch version may round differently. New weights need new certificates.
"""

from itertools import pairwise
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

LOWEST = (2.0, 0.0, -15.0)
HIGHEST = (150.0, 35.0, 15.0)
WIDTHS = (3, 32, 32, 32, 1)
STEPS = 6000

SET_SPEED = 33.0
HEADWAY = 1.5  # s
STANDSTILL_GAP = 2.0
ACCELERATION = 2.0
COMFORTABLE_BRAKING = 3.0
FULL_BRAKING = 6.0


def driver_model(state: torch.Tensor) -> torch.Tensor:
    gap, speed, closing = state.T
    to_slow_down = speed * closing / (2 * (ACCELERATION * COMFORTABLE_BRAKING) ** 0.5)
    wanted_gap = STANDSTILL_GAP + (speed * HEADWAY + to_slow_down).relu()
    command = ACCELERATION * (1 - (speed / SET_SPEED) ** 4 - (wanted_gap / gap) ** 2)
    return command.clamp(min=-FULL_BRAKING)[:, None]


def train() -> list[torch.nn.Linear]:
    """The dense layers. There is a ReLU between each two."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    lowest, highest = torch.tensor(LOWEST), torch.tensor(HIGHEST)
    centre, radius = (highest + lowest) / 2, (highest - lowest) / 2
    layers = [torch.nn.Linear(before, after) for before, after in pairwise(WIDTHS)]
    network = torch.nn.Sequential(*(module for layer in layers for module in (layer, torch.nn.ReLU())))[:-1]
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.01, total_steps=STEPS)
    for _ in range(STEPS):
        scaled = 2 * torch.rand(512, 3) - 1
        scaled[:128, 0] = (scaled[:128, 0] + 1) / 8 - 1  # the command is steepest at short gaps
        loss = torch.nn.functional.mse_loss(network(scaled), driver_model(centre + radius * scaled))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():  # fold the scaling into the first layer, so that properties use physical units
        layers[0].weight.div_(radius)
        layers[0].bias.sub_(layers[0].weight @ centre)
    return layers


def export(layers: list[torch.nn.Linear]) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []
    tensor = "state"
    for number, layer in enumerate(layers, start=1):
        names = [f"weight{number}", f"bias{number}"]
        weights += map(numpy_helper.from_array, [layer.weight.detach().numpy(), layer.bias.detach().numpy()], names)
        last = number == len(layers)
        result = "acceleration" if last else f"dense{number}"
        nodes.append(helper.make_node("Gemm", [tensor, *names], [result], transB=1))
        if not last:
            tensor = f"relu{number}"
            nodes.append(helper.make_node("Relu", [result], [tensor]))
    state = helper.make_tensor_value_info("state", TensorProto.FLOAT, [1, WIDTHS[0]])
    acceleration = helper.make_tensor_value_info("acceleration", TensorProto.FLOAT, [1, WIDTHS[-1]])
    graph = helper.make_graph(nodes, "cruise_control", [state], [acceleration], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    onnx.save(export(train()), Path(__file__).with_name("controller.onnx"))
