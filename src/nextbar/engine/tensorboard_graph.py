"""A network and its training as a TensorBoard graph. Tracing would show only the fused kernels."""

from collections.abc import Sequence
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.graph_pb2 import GraphDef

from nextbar.engine.training import Step

_BATCH = -1  # TensorBoard's mark for any size


def graph_event(step: Step) -> Any:
    design, graph = step.population.architecture, GraphDef()
    steps, variables = step.batch.inputs.shape[1], []

    def node(name: str, operation: str, inputs: Sequence[str], *shape: int) -> str:
        added = graph.node.add(name=name, op=operation, input=inputs)
        sizes = added.attr["_output_shapes"].list.shape.add()
        for size in shape:
            sizes.dim.add(size=size)
        return name

    def variable(name: str, part: str) -> str:
        variables.append(node(name, "Variable", [], *design.shapes[part]))
        return name

    x = node("inputs", "Placeholder", [], _BATCH, steps, design.inputs)
    if design.embedding:
        table, series = variable("embedding/table", "embedding"), node("series", "Placeholder", [], _BATCH)
        vectors = node("embedding/lookup", "Gather", [table, series], _BATCH, design.embedding)
        x = node("embedding/join", "Concat", [x, vectors], _BATCH, steps, design.inputs + design.embedding)
    directions = ["forward", "backward"][: 1 + design.bidirectional]
    for layer in range(design.layers):
        scope = f"{design.cell}_{layer + 1}"
        steps = 1 if design.answers_once and layer == design.layers - 1 else steps
        weights = [
            variable(f"{scope}/{direction}_{part}", f"{layer}.{direction}.{part}")
            for direction in directions
            for part in ("input", "hidden", "biases")
        ]
        shape = (_BATCH, steps, design.hidden * len(directions))
        x = node(f"{scope}/recurrence", design.cell.upper(), [x, *weights], *shape)
        if design.dropout:
            x = node(f"{scope}/dropout", "Dropout", [x], *shape)
    weights = [variable("head/weights", "head")]
    scored = [node("head/predictions", "Linear", [x, *weights], _BATCH, steps, design.outputs)]
    if design.constants:
        scored.append(variable("head/constants", "constants"))
    targets = node("targets", "Placeholder", [], _BATCH, steps, step.batch.targets.shape[3])
    loss, rate = node("loss", "Loss", [*scored, targets]), node("learning_rate", "Placeholder", [])
    node(step.optimiser.rule, "Optimiser", [loss, rate, *variables])
    return Event(graph_def=graph.SerializeToString())
