"""One thing that the audit has to say."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Literal

from featurestore.errors import FeatureStoreError


@dataclass(frozen=True)
class Finding:
    kind: Literal["leak", "confound", "quality"]
    check: str
    """A short, stable name for what was examined, such as `quiet frames`."""
    found: str
    evidence: str
    advice: str
    stops: bool = False
    """Whether no model may be trained until it is mended."""
    message: str = field(init=False)
    """What was found, the evidence and what to do, in that order."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", f"{self.found} {self.evidence} {self.advice}")

    def __str__(self) -> str:
        return f"{self.kind.capitalize()}: {self.message}"

    def as_json(self) -> dict[str, str]:
        return {key: text for key, text in asdict(self).items() if key != "stops"}


def refuse_grave(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.stops:
            raise FeatureStoreError(str(finding))
