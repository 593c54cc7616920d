"""Measures each call's contour: the path of its ridge through time and frequency.

`shown` holds only the frames of calls, and `index` says where each is in the recording.
"""

import numpy as np

from featurestore.kernels.calls import FREQUENCY, HARMONIC, LEVEL, SCORE, SNR, TONALITY
from featurestore.kernels.calls.notes import GLIDE
from featurestore.kernels.compiled import compiled

CHANGE = 6000.0
"""VocalMat's least change of frequency that counts as a sweep or a jump, in Hz."""
SURE_JUMP = 15_000.0
"""A smaller jump counts only if the pitch is steady on both sides of it."""
JUMP_FRAMES, STEADY_FRAMES = 10, 8
HARMONIC_DB = 6.0
CLEAR_DB, CLEAR_FRAMES = 6.0, 5
"""A fainter or shorter stretch of ridge may be noise or an echo."""

MEASURED = (
    "mean_frequency",
    "peak_frequency",
    "min_frequency",
    "max_frequency",
    "start_frequency",
    "end_frequency",
    "slope",
    "sinuosity",
    "jumps",
    "harmonics",
    "level",
    "snr",
    "tonality",
    "sweeps",
    "direction",
)


@compiled()
def fold_harmonics(shown: np.ndarray, bounds: np.ndarray, fmin: float) -> None:
    """Where a call's loudest tone moves to or from its harmonic, put the ridge on the lower one.

    A stretch that this would take under `fmin` stays as it is, since nothing was seen there.
    """
    for first, stop in bounds:
        begun, upper = first, False
        for row in range(first + 1, stop + 1):
            rises = falls = False
            if row < stop:
                was, now = shown[row - 1, FREQUENCY], shown[row, FREQUENCY]
                if abs(now - was) < CHANGE:
                    continue
                octave = abs(max(was, now) / min(was, now) - 2) < 0.1
                both = octave and min(shown[row - 1, HARMONIC], shown[row, HARMONIC]) > HARMONIC_DB
                rises, falls = both and now > was, both and now < was
            if (upper or falls) and shown[begun:row, FREQUENCY].min() >= 2 * fmin:
                shown[begun:row, FREQUENCY] /= 2
            begun, upper = row, rises


@compiled()
def clear_rows(index: np.ndarray, shown: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Which rows make the contours of the calls with these bounds. A faint call keeps them all."""
    clear = np.zeros(len(index), np.bool_)
    for first, stop in bounds:
        begun = first
        for row in range(first, stop + 1):
            faint = row == stop or shown[row, SCORE] < CLEAR_DB
            if faint or (
                row > first
                and (
                    index[row] > index[row - 1] + 1
                    or abs(shown[row, FREQUENCY] - shown[row - 1, FREQUENCY]) > GLIDE
                )
            ):
                clear[begun:row] = row - begun >= CLEAR_FRAMES
                begun = row + faint
        if not clear[first:stop].any():
            clear[first:stop] = True
    return clear


@compiled(error_model="numpy")
def measure_contours(index: np.ndarray, shown: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """`MEASURED` for the rows between each pair of bounds. Slopes are in Hz a frame."""
    table = np.full((len(bounds), len(MEASURED)), np.nan)
    for call, (first, stop) in enumerate(bounds):
        if stop <= first:
            continue
        rows, frames = shown[first:stop], index[first:stop]
        pitch = rows[:, FREQUENCY].astype(np.float64)
        times = frames - frames.mean()
        loudest = rows[:, LEVEL].argmax()
        jumps, leap = _jumps(frames, rows)
        reach = _to_edges(frames, pitch)
        sweeps, direction = _sweeps(reach)
        for column, value in enumerate(
            (
                pitch.mean(),
                pitch[loudest],
                reach.min(),
                reach.max(),
                reach[0],
                reach[-1],
                (times * pitch).sum() / (times * times).sum(),
                _sinuosity(frames, pitch),
                float(jumps),
                (rows[:, HARMONIC] > HARMONIC_DB).sum() / len(rows),
                np.float64(rows[loudest, LEVEL]),
                np.float64(rows[loudest, SNR]),
                np.float64(rows[:, TONALITY].max()),
                float(sweeps),
                float(leap if jumps else direction),
            )
        ):
            table[call, column] = value
    return table


@compiled()
def _to_edges(frames: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """The pitch, with each smooth note's outermost frames carried on to its very edges."""
    reach, first = pitch.copy(), 0
    for stop in range(1, len(pitch) + 1):
        goes_on = stop < len(pitch) and frames[stop] == frames[stop - 1] + 1
        if goes_on and abs(pitch[stop] - pitch[stop - 1]) <= GLIDE:
            continue
        for edge, inwards in ((first, 1), (stop - 1, -1)):
            if stop - first >= CLEAR_FRAMES:
                outer = pitch[edge] - pitch[edge + inwards]
                inner = (pitch[edge + inwards] - pitch[edge + 3 * inwards]) / 2
                # An edge frame is partly silent, so its pitch is that of a little further in.
                if outer * inner > 0:
                    reach[edge] += 0.75 * (outer if abs(outer) < abs(inner) else inner)
        first = stop
    return reach


@compiled()
def _jumps(frames: np.ndarray, rows: np.ndarray) -> tuple[int, int]:
    """Their number, and the sign of the last."""
    count = sign = 0
    for i in range(1, len(rows)):
        was, now = rows[i - 1, FREQUENCY], rows[i, FREQUENCY]
        apart, way = frames[i] - frames[i - 1], 1 if now > was else -1
        if abs(now - was) < CHANGE or apart > JUMP_FRAMES:
            continue
        # A steep sweep that fades, or is held back by its echo, comes back far away too.
        sides = rows[max(i - STEADY_FRAMES, 0) : i], rows[i : i + STEADY_FRAMES]
        unrest = max(np.ptp(sides[0][:, FREQUENCY]), np.ptp(sides[1][:, FREQUENCY]))
        if abs(now - was) < min(CHANGE / 2 + 2 * unrest, SURE_JUMP):
            continue
        count, sign = count + 1, way
    return count, sign


@compiled()
def _sweeps(pitch: np.ndarray) -> tuple[int, int]:
    """The number of alternate rises and falls of `CHANGE` or more, and the sign of the first."""
    count = first = heading = 0
    lowest = highest = pitch[0]
    for now in pitch:
        lowest, highest = min(lowest, now), max(highest, now)
        rises, falls = now - lowest >= CHANGE, highest - now >= CHANGE
        if (rises and heading <= 0) or (falls and heading >= 0):
            heading = 1 if rises and heading <= 0 else -1
            count, first = count + 1, first or heading
            lowest = highest = now
    return count, first


@compiled(error_model="numpy")
def _sinuosity(frames: np.ndarray, pitch: np.ndarray) -> float:
    """The contour's length over that of a straight line, where 1 kHz is as long as 1 ms.

    It takes every third frame, since a faint ridge's jitter would add to its length.
    """
    length, last = 0.0, len(pitch) - 1
    for i in range(0, last, 3):
        j = min(i + 3, last)
        length += np.hypot(frames[j] - frames[i], (pitch[j] - pitch[i]) / 1000)
    return length / np.hypot(frames[last] - frames[0], (pitch[last] - pitch[0]) / 1000)
