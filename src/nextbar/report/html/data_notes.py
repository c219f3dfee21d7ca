"""What was done to the data, in sentences that can be forwarded."""

from collections import defaultdict
from collections.abc import Sequence

from nextbar.data.prices import Prices
from nextbar.report.command import without_folders
from nextbar.support.phrases import count, some

_MOST_NOTES = 40


def data_notes(prices: Prices, printed: Sequence[str]) -> list[str]:
    """The notes that every command prints, then what only `inspect` does."""
    notes = [*dict.fromkeys([*prices.remarks, *printed]), *_routine(prices)]
    if rest := len(notes[_MOST_NOTES:]):
        notes[_MOST_NOTES:] = [f"nextbar inspect lists {rest:,} more."]
    sources = {*prices.request[0], *(bars.source for bars in prices.bars.values())}
    # Longest first, since a folder's path begins those of its files.
    for path in sorted(sources, key=len, reverse=True):
        notes = [note.replace(path, without_folders(path)) for note in notes]
    return notes


def _routine(prices: Prices) -> list[str]:
    groups, told = defaultdict(list), {own.reason for own in prices.findings if not own.routine}
    for finding in prices.findings:
        if finding.routine:
            groups[finding.action, finding.reason].append(finding)
    sentences = []
    for (action, reason), found in groups.items():
        noun = "other " * (reason in told) + ("bar" if found[0].places.dtype.kind == "M" else "row")
        size = count(sum(len(own.places) for own in found), noun)
        where = some(list(dict.fromkeys(own.subject for own in found)))
        sentences.append(f"{action.capitalize()} {size} with {reason}, in {where}.")
    return sentences
