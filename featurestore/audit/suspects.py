"""The things that should say nothing about a recording's label."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from featurestore.audit.survey import Survey, on_shared_bands
from featurestore.catalog.dataset import ROLES
from featurestore.experiments.cohorts import OWN_COLUMNS

if TYPE_CHECKING:
    from featurestore.audio.info import AudioInfo

_SAME_SETUP = "Record both groups in the same conditions, or use where to compare like with like."


@dataclass(frozen=True)
class Suspect:
    check: str
    name: str
    """As it reads in "the label can be told from ..."."""
    values: pd.Series | pd.DataFrame
    """A row a recording: a number, a category, or a spectrum in dB with Hz as its columns."""
    advice: str
    unit: str = ""
    least: float = 0
    """Groups that differ by less are not reported, however steadily they do."""

    @property
    def spectral(self) -> bool:
        return isinstance(self.values, pd.DataFrame)

    @property
    def categorical(self) -> bool:
        return not (self.spectral or pd.api.types.is_numeric_dtype(self.values))


def acoustic_suspects(surveys: Sequence[Survey]) -> Iterator[Suspect]:
    """What the room and the recorder put into a recording.

    Groups may rightly differ in how much they call. That moves the mean level, which is therefore
    no suspect, and moves these a little, which `least` allows for.
    """
    if not surveys:
        return
    frequencies, quiet = on_shared_bands(surveys)
    if frequencies.size:
        floor = quiet.mean(axis=1)
        yield Suspect(
            "quiet frames",
            "the background noise, in the quietest tenth of the frames",
            pd.DataFrame(quiet - floor[:, None], columns=frequencies),
            "Unless the recordings hold no pauses, this is the room or the microphone, which a"
            " model can learn. Record both groups in the same conditions, or leave the band out"
            " with fmin and fmax and see if the score holds.",
            least=1.5,
        )
        gain = "Record both groups with the same gain and distance."
        name = "the level of the background noise"
        yield Suspect("level", name, pd.Series(floor), gain, " dB", least=1)
        peaks = pd.Series([survey.peak for survey in surveys])
        advice = f"{gain} If the voices themselves differ in loudness, say so with the result."
        yield Suspect("level", "the peak level", peaks, advice, " dB", least=4)
    dead = pd.Series([100 * survey.dead for survey in surveys])
    advice = "Switch off noise gates, and edit and pad both groups' files in the same way."
    yield Suspect("digital silence", "the share of digital silence", dead, advice, "%", least=1)


def file_suspects(audio: Sequence["AudioInfo"]) -> Iterator[Suspect]:
    durations = pd.Series([info.duration for info in audio])
    advice = "Use an equal part of each recording, with segment.end, and see if the score holds."
    yield Suspect("duration", "the duration", durations, advice, " s", 0.05 * durations.median())
    facts = {
        "sample rate": [f"{info.sample_rate:.10g} Hz" for info in audio],
        "encoding": [info.encoding for info in audio],
        "channel count": [str(info.channels) for info in audio],
    }
    for name, values in facts.items():
        advice = f"It points to different equipment, which converting cannot undo. {_SAME_SETUP}"
        yield Suspect(name, f"the {name}", pd.Series(values), advice)


def column_suspects(table: pd.DataFrame, roles: Collection[str | None]) -> Iterator[Suspect]:
    """The cohort, and each of the sheet's columns that has no role."""
    advice = (
        "A model can learn each cohort's microphone and room. Add controls to every cohort, or"
        " judge the result within one that has both classes."
    )
    yield Suspect("cohort", "the cohort", table["cohort"], advice)
    if not table["cohort"].equals(table["dataset"]):
        yield Suspect("cohort", "the dataset", table["dataset"], advice)
    for name in table.columns.difference(["recording", "cohort", *ROLES, *OWN_COLUMNS]):
        typed = name.removeprefix("sheet_") if name[6:] in (*ROLES, *OWN_COLUMNS) else name
        if typed not in roles:
            advice = (
                f"Unless {typed} defines the label, balance it between the groups, or use where to"
                " compare within one of its values."
            )
            about = "column", f'the column "{typed}"'
            yield Suspect(*about, table[name].fillna("(empty)"), advice)
            numbers = pd.to_numeric(table[name], errors="coerce").replace([-np.inf, np.inf], np.nan)
            # Numbers may be amounts or codes, such as a room's, so they are tried as both.
            if numbers.nunique() > 2 and numbers.count() >= 0.8 * table[name].count():
                yield Suspect(*about, numbers, advice)
