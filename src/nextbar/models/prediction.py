"""Run trained networks over a panel, so that one pass answers for many origins."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from nextbar.engine.population import Architecture, Population
from nextbar.engine.sampling import Windows
from nextbar.engine.threads import map_groups, within_quota
from nextbar.features.panel import Panel
from nextbar.models.protocol import Origins, State
from nextbar.support.errors import InputError

WINDOWS_AT_ONCE = 64


@within_quota()
def mean_prediction(
    design: Architecture,
    decode: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    windows: Windows,
    state: State,
    panel: Panel,
    origins: Origins,
) -> NDArray[np.float32]:
    """[origin label ...]: the mean over the members in `state`."""
    trained_on = {name: index for index, name in enumerate(state["series"].tolist())}
    population = Population(design, list(state["weights"]), windows.device)
    identities = torch.tensor([trained_on.get(name, len(trained_on)) for name in panel.series])

    # Each window answers for a run of origins, after enough earlier bars to form a state. The runs
    # are counted from the first origin, so later data never changes what an origin is shown.
    run = 1 if design.answers_once else windows.length // 2
    spans = []
    for name, own in origins.items():
        firsts = own[::run]
        lasts = np.minimum(firsts + run - 1, own[-1])
        seen = lasts + 1 - np.maximum(firsts - (windows.length - run), 0)
        spans.append(np.stack([panel.starts[name] + lasts, seen, lasts + 1 - firsts], axis=1))
    table = np.concatenate(spans)

    @torch.no_grad()
    def answer(chunk: NDArray[np.int64]) -> NDArray[np.float32]:
        ends, seen, answers = chunk.T
        batch = windows.ending_at(ends[None], np.zeros(1, np.int64), seen[None])
        batch.inputs.mul_(torch.from_numpy(state["informed"]).to(windows.device))
        batch = batch._replace(series=identities.to(windows.device)[batch.series])
        shared = (part if part is None else part.expand(len(population), *part.shape[1:]) for part in batch)
        outputs = population(type(batch)(*shared))  # type: ignore[arg-type]
        step = np.arange(outputs.shape[1])
        wanted = design.answers_once | ((step >= (seen - answers)[:, None]) & (step < seen[:, None]))
        outputs = outputs.transpose(1, 2)[:, torch.from_numpy(wanted)][:, None]
        first, *others = decode(outputs, population.parts["constants"])
        return (sum(others, first)[0] / len(population)).cpu().numpy()

    chunks = [table[at : at + WINDOWS_AT_ONCE] for at in range(0, len(table), WINDOWS_AT_ONCE)]
    size = design.group_size(windows.length, WINDOWS_AT_ONCE, torch.device(windows.device))
    predictions = np.concatenate(map_groups(lambda group: [answer(chunk) for chunk in group], chunks, size))
    if not np.isfinite(predictions).all():
        raise InputError("the networks' forecast overflowed.\nLower --learning-rate, or use --cell lstm.")
    return predictions
