"""Hashes one recording, and decodes it to blocks of mono samples."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import numpy as np
import xxhash

from featurestore.audio import sndfile
from featurestore.audio.channels import GLANCE, measured_levels, mono
from featurestore.audio.containers import LOSSLESS, checked
from featurestore.audio.containers import lengths as stated
from featurestore.audio.containers.raw import PIECE, Bytes, Container, no_samples
from featurestore.audio.guano import CONTRADICTORY, expanded_rate
from featurestore.audio.info import READER, AudioInfo, Channel, Decoding
from featurestore.audio.sound import BLOCK, Sound
from featurestore.axes import HIGHEST_RATE, LOWEST_RATE
from featurestore.errors import AudioError, FeatureStoreError, TransientAudioError
from featurestore.folders import Stamp, folder_at, is_remote
from featurestore.folders.stamps import outlast_clock_tick

HEAD = 4096
LOUDEST = 16.0
"""Float files may pass full scale a little. Far past it, they hold counts and not fractions."""


class AudioFile:
    """One recording at a path or an `s3://` address. Its faults are raised as AudioError."""

    def __init__(
        self, location: object, channel: Channel = None, true_rate: float | None = None
    ) -> None:
        address = str(location)
        parent, self.name = os.path.split(
            address if is_remote(address) else os.path.abspath(address)
        )
        self.folder, self.channel, self.true_rate = folder_at(parent), channel, true_rate

    def probe(self, hashed: bool = True, reader: int = READER) -> AudioInfo:
        """Check and measure the file, and hash its bytes unless they are not wanted.

        `reader=1` gives that reader's samples and rate, for any file that it can read.
        """
        with self._opened(None, PIECE if hashed else HEAD) as (source, stamp):
            digest = xxhash.xxh3_128()
            for offset in range(0, source.size if hashed else 0, PIECE):
                digest.update(source.at(offset, PIECE))
            container = checked(source)
            known = digest.hexdigest() if hashed else "", stamp
            if reader == 1 and container.name in (*LOSSLESS, "mp3", "ogg", None):
                try:
                    return self._measured(source, container._replace(guano=b""), *known, 1, "")
                except TransientAudioError:
                    raise
                except AudioError:
                    pass
            return self._measured(source, container, *known, READER, _decoding(source, container))

    def blocks(self, info: AudioInfo | None = None) -> Iterator[np.ndarray]:
        """Mono float32 blocks in ±1: the samples that `info` names, if the file is unchanged."""
        info, done = info or self.probe(hashed=False), 0
        _check(info)
        with (
            self._opened(info.stamp, HEAD) as (source, _),
            _sound(source, checked(source), info.reader, info.decoding, BLOCK) as sound,
        ):
            for block in sound.blocks:
                if (done := done + len(block)) > info.samples:
                    break
                yield _in_full_scale(mono(block, info), block.dtype)
            if done != info.samples and info.decoding != "ffmpeg":
                raise sndfile.misread()
            if done != info.samples:
                raise AudioError(
                    "its decoder now gives another length than when it was first read. "
                    "Replace the file with a copy of itself, so that it is measured again."
                )

    def _measured(
        self,
        source: Bytes,
        container: Container,
        digest: str,
        stamp: Stamp,
        reader: int,
        decoding: Decoding,
    ) -> AudioInfo:
        with _sound(source, container, reader, decoding, GLANCE) as sound:
            lengths: list[int] = []
            blocks = _counted(sound.blocks, lengths)
            levels = measured_levels(blocks, sound.rate, sound.channels)
            # Reader 1 shows only by decoding whether it can read a file.
            if (samples := sound.samples) is None or reader == 1:
                deque(blocks, 0)
                samples = sum(lengths)
        facts = sound.rate, samples, sound.channels, sound.encoding
        guano_rate = expanded_rate(container.guano, sound.rate)
        choices = self.channel, self.true_rate, reader
        info = AudioInfo(digest, *facts, stamp, *choices, decoding, guano_rate, levels)
        _check(info)
        return info

    @contextmanager
    def _opened(self, expected: Stamp | None, head: int) -> Iterator[tuple[Bytes, Stamp]]:
        with ExitStack() as cleanup:
            try:
                stamp = expected or self.folder.stamp(self.name)
                source = Bytes(cleanup.enter_context(self.folder.open(self.name)), stamp.size)
            except Exception as error:
                raise _unreadable(error) from None
            if not expected:
                outlast_clock_tick(stamp)
            try:
                if not stamp.size:
                    raise AudioError("the file is empty: it has no samples. Replace or exclude it.")
                source.head = source.at(0, head)
                yield source, stamp
            except Exception:
                # A file that is being written, or that cannot be reached, looks damaged too.
                self._check_read(source, stamp)
                raise
            self._check_read(source, stamp)

    def _check_read(self, source: Bytes, stamp: Stamp) -> None:
        if source.faults and not isinstance(source.faults[0], Exception):
            raise source.faults[0]
        try:
            now = self.folder.stamp(self.name)
        except Exception as error:
            raise _unreadable(error) from None
        if now != stamp:
            raise TransientAudioError(
                "the file changed while it was read. Build again when it is complete."
            ) from None
        if source.faults:
            raise _unreadable(source.faults[0]) from None


def _unreadable(error: BaseException) -> TransientAudioError:
    if isinstance(error, FeatureStoreError):
        return TransientAudioError(f"the file cannot be read: {error}")
    # A library's own text can quote an endpoint and an access key, and s3fs passes it on.
    code = error.errno if isinstance(error, OSError) else None
    reason = os.strerror(code) if isinstance(code, int) and code else type(error).__name__
    return TransientAudioError(f"the file cannot be read: {reason}.")


def _decoding(file: Bytes, container: Container) -> Decoding:
    name, source = container.name, container.source
    if name == "flac" and not stated.flac_ends_as_stated(source):
        from featurestore.audio import ffmpeg

        # libsndfile stops at the stated length.
        return "ffmpeg" if ffmpeg.counted_samples(container) > stated.flac_samples(source) else ""
    if name not in LOSSLESS:
        return "ffmpeg"
    return "trimmed" if source.size != file.size and name in ("wav", "aiff", "w64") else ""


def _sound(
    file: Bytes, container: Container, reader: int, decoding: Decoding, first: int
) -> AbstractContextManager[Sound]:
    if decoding == "ffmpeg":
        from featurestore.audio import ffmpeg

        return ffmpeg.opened(container)
    if container.pcm and reader > 1:
        return nullcontext(sndfile.opened_pcm(container.source, container.pcm, first))
    view = sndfile.first_readers_view(file, container) if reader == 1 else container.source
    return sndfile.opened(view, first, direct=view is file)


def _counted(blocks: Iterator[np.ndarray], lengths: list[int]) -> Iterator[np.ndarray]:
    for block in blocks:
        lengths.append(len(block))
        yield block


def _check(info: AudioInfo) -> None:
    if not LOWEST_RATE <= (rate := info.sample_rate) <= HIGHEST_RATE:
        raise AudioError(f"its sample rate is {rate:,} Hz. Give the real one as true_rate.")
    if info.guano_rate == CONTRADICTORY and not info.true_rate:
        raise AudioError(
            f"its GUANO Samplerate is not TE times the {info.file_rate:,} Hz of its header. "
            "Give the real rate as true_rate."
        )
    if not info.samples:
        raise no_samples()
    if isinstance(info.channel, int) and info.channel >= info.channels:
        raise AudioError(
            f"channel: {info.channel} is not in the file, which has {info.channels}. "
            "Channels count from 0."
        )


def _in_full_scale(samples: np.ndarray, decoded: np.dtype) -> np.ndarray:
    if decoded == np.int16:
        return np.multiply(samples, np.float32(1 / 32768), dtype=np.float32)
    peak = max(-samples.min(), samples.max())
    if not np.isfinite(peak):
        raise AudioError("the file holds NaN or infinite samples. Export it again, or exclude it.")
    if peak > LOUDEST:
        raise AudioError(f"its samples reach {peak:.0f}, where full scale is 1. Rescale it to ±1.")
    return np.ascontiguousarray(samples)
