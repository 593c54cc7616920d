"""Fingerprints of recordings, and the search for copies among them.

A fingerprint has a byte for each frame and octave. Each bit says whether a band gained on its
neighbour over time. That survives a change of level, codec or sample rate, and since the
background noise sets most bits, two takes of the same call or sentence do not match.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

BITS = 8
CONTEXT = 4
"""A fingerprint is this many frames shorter than its input."""
_SPACING = 2  # frames between the bytes of a 64-bit word
_SPAN = 7 * _SPACING + 1
_MOST_WORDS = 4096  # for one recording
_SCRAMBLE = np.uint64(0x5AC3_9E26_B471_6D8B)
_NEAR = 11  # bits in which two words may differ, to be worth a closer look
_REACH = 250  # frames compared on each side of a matching word


class Copy(NamedTuple):
    first: int
    second: int
    agreement: float
    """The share of bits that are equal. Unrelated recordings give a half."""


def fingerprint(power: np.ndarray) -> np.ndarray:
    """From `power[frame, band]`, a row of bytes a frame: its loudness, then each octave's bits.

    Digital silence gives no bits that are set.
    """
    frames, octaves = max(len(power) - CONTEXT, 0), power.shape[1] // BITS
    # Smoothing lets a copy match although its frames fall between the original's.
    level = np.log(power[:-2] + 2 * power[1:-1] + power[2:] + np.float32(1e-30))
    change = (level[2:] - level[:-2]).reshape(frames, octaves, BITS)
    bits = np.packbits(change > np.roll(change, 1, axis=2) + 1e-4).reshape(frames, octaves)
    decibels = 4.34 * np.maximum(level[2:], level[:-2]).sum(axis=1) / max(power.shape[1], 1)
    return np.column_stack([np.clip(decibels + 160, 0, 255).astype(np.uint8), bits])


def find_copies(prints: Sequence[np.ndarray]) -> list[Copy]:
    """Pairs that share audio, in whole or in part. Many copies of one may come as a chain.

    All words are sorted once and only neighbours are compared, so time grows as n log n.
    """
    copies = {}
    for first, second, here, there in _candidates(prints).tolist():
        if (first, second) in copies:
            continue
        if agreement := _match(prints[first], prints[second], here, there):
            copies[first, second] = Copy(first, second, agreement)
    return list(copies.values())


def _words(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A recording's words and their frames. Of too many, it keeps those that a copy would."""
    if not bits.size:
        return np.empty(0, np.uint64), np.empty(0, np.int32)
    if len(bits) < _SPAN:
        bits = np.resize(bits, (_SPAN, bits.shape[1]))
    runs = np.lib.stride_tricks.sliding_window_view(bits, _SPAN, axis=0)[:, :, ::_SPACING]
    sounding = runs.all(axis=2)
    words = runs[sounding].view(np.uint64).ravel() ^ _SCRAMBLE
    frames = np.nonzero(sounding)[0].astype(np.int32)
    kept = np.argpartition(words, _MOST_WORDS)[:_MOST_WORDS] if len(words) > _MOST_WORDS else ...
    return words[kept], frames[kept]


def _candidates(prints: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of two recordings and a frame of each, one row for each pair and lag."""
    each = [_words(rows[:, 1:]) for rows in prints]
    words, frames = (np.concatenate(part) for part in zip(*each, strict=True))
    owners = np.repeat(np.arange(len(prints), dtype=np.int32), [len(word) for word, _ in each])
    found = []
    # A wrong leading bit parts two words in the order, so each end of the word leads once.
    for keys in (words, words.byteswap()):
        order = np.argsort(keys)
        keys = keys[order]
        for gap in (1, 2):
            near = np.flatnonzero(np.bitwise_count(keys[gap:] ^ keys[:-gap]) <= _NEAR)
            # Words are in the order of their owners, so sorting puts the earlier owner first.
            pairs = np.sort(np.column_stack([order[near], order[near + gap]]), axis=1)
            found.append(np.column_stack([owners[pairs], frames[pairs]]))
    rows = np.concatenate(found)
    rows = rows[rows[:, 0] != rows[:, 1]]
    lags = np.column_stack([rows[:, :2], rows[:, 2] - rows[:, 3]])
    return rows[np.unique(lags, axis=0, return_index=True)[1]]


def _match(first: np.ndarray, second: np.ndarray, here: int, there: int) -> float | None:
    """The share of equal bits around two frames, if only a copy could reach it."""
    before = min(here, there, _REACH)
    after = min(len(first) - here, len(second) - there, _REACH)
    columns = min(first.shape[1], second.shape[1])
    a = first[here - before : here + after, 1:columns]
    b = second[there - before : there + after, 1:columns]
    sounding = (a > 0) & (b > 0)
    wrong = np.bitwise_count(a ^ b) * sounding
    # A codec or a filter may have emptied some octaves, so only the best three count.
    best = np.argsort((wrong.sum(axis=0) + 1) / (sounding.sum(axis=0) + 1))[:3]
    wrong, compared = wrong[:, best].sum(axis=1), BITS * sounding[:, best].sum(axis=1)
    bits = max(int(compared.sum()), 1)
    agreement = 1 - int(wrong.sum()) / bits
    if agreement < max(0.72, 0.58 + 6 / bits**0.5):
        return None
    # Stereotyped calls can agree without being copies. The pauses between them cannot.
    heard = np.flatnonzero(compared)
    pauses = heard[np.argsort(first[here - before + heard, 0])[: -(-len(heard) // 5)]]
    if wrong[pauses].sum() > 0.35 * compared[pauses].sum():
        return None
    # Nor is it a copy that resembles a regular train of calls only as that resembles itself.
    around = first[max(here - _REACH, 0) : here + _REACH, 1 + best]
    if agreement < 0.93 and agreement < _self_likeness(around[around.any(axis=1)]) + 0.05:
        return None
    return agreement


def _self_likeness(bits: np.ndarray) -> float:
    """The most that a fingerprint agrees with a delayed self."""
    lags = range(CONTEXT + 2, len(bits) // 2)
    return max((1 - np.bitwise_count(bits[n:] ^ bits[:-n]).mean() / BITS for n in lags), default=0)
