"""Training logs for TensorBoard. A network trains the same with them as without."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nextbar.engine.sampling import NEVER, Batch, Windows
from nextbar.engine.training import Observer, Step
from nextbar.support.arrays import Integers
from nextbar.support.errors import InputError, require

# (outputs, the population's constants if it has any) -> predictions, with the members first
Decode = Callable[[torch.Tensor, Any], torch.Tensor]

_LOSSES, _SNAPSHOTS = 500, 25  # about this many of each in a run, however long it is
_BINS = 40  # of a histogram
_UNSEEN_WINDOWS = 32  # in each member's held-out batch
_BATCH = -1  # TensorBoard's mark for any size


class TensorBoardLogger:
    """One fit's logs, in a new subfolder of `folder` so that they never mix with another fit's.

    With no folder it does nothing. `series` names the rows of the embedding.
    """

    def __init__(
        self, folder: str | Path | None, title: str, series: Sequence[str] = (), decode: Decode | None = None
    ) -> None:
        self.series, self.decode = series, decode or (lambda outputs, constants: outputs)
        self.folder = None
        if folder is not None:
            require("tensorboard", extra="tensorboard")
            try:
                name = f"{title}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
                self.folder = Path(folder, name).resolve()
                self.folder.mkdir(parents=True)  # mkdtemp's would be owner-only on Windows
            except OSError as error:
                raise InputError(f"cannot write logs to {folder}: {error.strerror}.") from error

    @contextmanager
    def watching(
        self, runs: Sequence[str], steps: int, held_out: Callable[[], Batch] | None = None
    ) -> Iterator[list[Observer]]:
        """The observers for `train`. `runs` names each member's folder, so it must not be users' text.

        `steps` is the most that a member trains for. `held_out` is called only when logging; a member with
        no targets in it has no held-out loss.
        """
        if self.folder is None:
            yield []
            return
        from torch.utils.tensorboard import SummaryWriter

        with ExitStack() as stack:
            writers = [stack.enter_context(closing(SummaryWriter(str(self.folder / run)))) for run in runs]
            yield [_EventWriter(self, writers, steps, held_out() if held_out else None)]


def run_name(cutoff: np.datetime64, member: int) -> str:
    moment = np.datetime_as_string(cutoff, unit="auto").replace(":", "")
    return f"fit-{moment}/member-{member + 1}"


def unseen(windows: Windows, cutoffs: Integers) -> Batch:
    """For each member, windows with only the targets that became known after its cut-off, if any did."""
    rows, ends = windows.rows, []
    labelled = np.flatnonzero(np.isfinite(rows.targets[:, 0]))
    for cutoff in cutoffs:
        later = labelled[rows.known[labelled, 0] > cutoff]
        choices = later if len(later) else labelled
        ends.append(choices[np.linspace(0, len(choices) - 1, _UNSEEN_WINDOWS).astype(int)])
    seen = windows.ending_at(np.stack(ends), cutoffs).targets
    batch = windows.ending_at(np.stack(ends), np.full_like(cutoffs, NEVER))
    batch.targets[~seen.isnan()] = torch.nan
    return batch


class _EventWriter:
    """The observer that writes each member's scalars, histograms, graph and embedding."""

    def __init__(
        self, logger: TensorBoardLogger, writers: list[Any], steps: int, held_out: Batch | None
    ) -> None:
        self.logger, self.writers, self.held_out = logger, writers, held_out
        self.loss_every, self.snapshot_every = -(-steps // _LOSSES), -(-steps // _SNAPSHOTS)
        self.sums, self.counts = np.zeros(len(writers)), np.zeros(len(writers))

    def __call__(self, step: Step) -> None:
        if step.taken == 1:
            for writer in self.writers:
                writer.file_writer.add_event(_graph_event(step))
        self.sums += np.where(step.trained, step.losses, 0)
        self.counts += step.trained
        ending = step.trained & ~step.continuing

        def due(every: int) -> list[int]:
            regular = step.taken == 1 or step.taken % every == 0
            return np.flatnonzero(step.trained if regular else ending).tolist()

        for m in due(self.loss_every):
            rates = np.broadcast_to(step.optimiser.rate(step.taken - 1), len(self.writers))
            self.writers[m].add_scalar("loss/training", self.sums[m] / self.counts[m], step.taken)
            self.writers[m].add_scalar("learning_rate", rates[m], step.taken)
            self.sums[m] = self.counts[m] = 0
        if members := due(self.snapshot_every):
            self._snapshots(step, members)
        if "embedding" in step.population.parts:
            # A tab or a line break would shift the projector's table of labels.
            labels = [" ".join(name.split()) for name in self.logger.series]
            for m in np.flatnonzero(ending).tolist():
                vectors = step.population.parts["embedding"][m, : len(labels)].detach()
                self.writers[m].add_embedding(vectors, labels, tag="series", global_step=step.taken)

    @torch.no_grad()
    def _snapshots(self, step: Step, members: list[int]) -> None:
        batch = step.batch if self.held_out is None else self.held_out
        outputs, constants = step.population(batch), step.population.parts.get("constants")
        if self.held_out is not None:
            losses = step.loss(outputs, batch.targets, constants)
            for m in members:
                if batch.targets[m].isfinite().any():
                    self.writers[m].add_scalar("loss/held_out", losses[m].item(), step.taken)
        histograms = {f"weights/{name}": part for name, part in step.population.parts.items()}
        histograms["predictions"] = self.logger.decode(outputs, constants)
        for m in members:
            for tag, values in histograms.items():
                array = values[m].detach().cpu().numpy().astype(np.float64)
                if np.isfinite(array).all():
                    self.writers[m].add_histogram(tag, array, step.taken, bins=_BINS)


def _graph_event(step: Step) -> Any:
    """The network and its training as a TensorBoard graph. Tracing would show only the fused kernels."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.graph_pb2 import GraphDef

    architecture, graph = step.population.architecture, GraphDef()
    steps, variables = step.batch.inputs.shape[1], []

    def node(name: str, operation: str, inputs: Sequence[str], *shape: int) -> str:
        added = graph.node.add(name=name, op=operation, input=inputs)
        sizes = added.attr["_output_shapes"].list.shape.add()
        for size in shape:
            sizes.dim.add(size=size)
        return name

    def variable(name: str, part: str) -> str:
        variables.append(node(name, "Variable", [], *architecture.shapes[part]))
        return name

    x = node("inputs", "Placeholder", [], _BATCH, steps, architecture.inputs)
    if architecture.embedding:
        table, series = variable("embedding/table", "embedding"), node("series", "Placeholder", [], _BATCH)
        vectors = node("embedding/lookup", "Gather", [table, series], _BATCH, architecture.embedding)
        width = architecture.inputs + architecture.embedding
        x = node("embedding/join", "Concat", [x, vectors], _BATCH, steps, width)
    for layer in range(architecture.layers):
        scope = f"{architecture.cell}_{layer + 1}"
        steps = 1 if architecture.answers_once and layer == architecture.layers - 1 else steps
        weights = [
            variable(f"{scope}/{direction}_{part}", f"{layer}.{direction}.{part}")
            for direction in architecture.directions
            for part in ("input", "hidden", "biases")
        ]
        shape = (_BATCH, steps, architecture.hidden * len(architecture.directions))
        x = node(f"{scope}/recurrence", architecture.cell.upper(), [x, *weights], *shape)
        if architecture.dropout:
            x = node(f"{scope}/dropout", "Dropout", [x], *shape)
    weights = [variable("head/weights", "head")]
    scored = [node("head/predictions", "Linear", [x, *weights], _BATCH, steps, architecture.outputs)]
    if architecture.constants:
        scored.append(variable("head/constants", "constants"))
    targets = node("targets", "Placeholder", [], _BATCH, steps, step.batch.targets.shape[3])
    loss, rate = node("loss", "Loss", [*scored, targets]), node("learning_rate", "Placeholder", [])
    node(step.optimiser.rule, "Optimiser", [loss, rate, *variables])
    return Event(graph_def=graph.SerializeToString())
