"""What was dropped, adjusted or found odd while reading, and its summary in a few sentences."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal

from nextbar.support.arrays import Array, Times
from nextbar.support.phrases import count, format_times, some

Action = Literal["dropped", "adjusted", "ignored", "kept"]
_EXAMPLES = 3  # places named in a sentence


@dataclass(frozen=True)
class Finding:
    subject: str  # a series, or a file
    action: Action  # "ignored": the bar stays, without the values in doubt
    reason: str
    places: Array  # times of bars, or numbers of rows
    detail: str = ""
    advice: str = ""
    routine: bool = False  # shown by `inspect` alone

    def where(self, most: int | None = None) -> list[str]:
        if self.places.dtype.kind == "M":
            return format_times(self.places[:most])
        return [f"row {number}" for number in self.places[:most]]


class Findings(list[Finding]):
    def add(self, subject: str, action: Action, reason: str, places: Array, **more: Any) -> None:
        if len(places):
            self.append(Finding(subject, action, reason, places, **more))

    def within(self, spans: dict[str, Times]) -> "Findings":
        """Leave out the bars that are not between the first and last time given for their series."""
        kept = Findings()
        for finding in self:
            places = finding.places
            if places.dtype.kind == "M":
                span = spans.get(finding.subject)
                places = places[:0] if span is None else places[(places >= span[0]) & (places <= span[-1])]
            if len(places):
                kept.append(replace(finding, places=places))
        return kept

    def summary(self) -> list[str]:
        """One sentence for each reason, however many series it touches."""
        groups = defaultdict(list)
        for finding in self:
            if not finding.routine:
                groups[finding.action, finding.reason].append(finding)
        return [_sentence(group) for group in groups.values()]


def _sentence(group: list[Finding]) -> str:
    first, total = group[0], sum(len(finding.places) for finding in group)
    examples, subject = [], None
    for finding in group[:_EXAMPLES]:
        detail = f" ({finding.detail})" if finding.detail else ""
        for place in finding.where(_EXAMPLES):
            prefix = "" if finding.subject == subject else f"{finding.subject} "
            examples.append(prefix + place + detail)
            subject = finding.subject
    noun = "bar" if first.places.dtype.kind == "M" else "row"
    advice = next((finding.advice for finding in group if finding.advice), "")
    text = f"{first.action.capitalize()} {count(total, noun)} with {first.reason}: {some(examples, total)}."
    return f"{text} {advice}".strip()
