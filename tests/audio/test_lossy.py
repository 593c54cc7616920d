import numpy as np
import pytest
import soundfile

from featurestore.audio.file import BLOCK, AudioFile
from featurestore.errors import AudioError
from tests.audio.test_files import decoded
from tests.lab import RATE, noise


@pytest.mark.parametrize("container", ["MP3", "OGG"])
def test_there_is_no_seam_between_blocks(tmp_path, container):
    path = tmp_path / "a.wav"
    soundfile.write(path, 0.3 * np.sin(0.2 * np.arange(BLOCK + 50_000)), 44_100, format=container)
    np.testing.assert_allclose(decoded(path), soundfile.read(path)[0], atol=1e-6)


@pytest.mark.parametrize("loud_first", [True, False])
def test_an_mp3_that_states_no_length_is_read_whole_and_measured(tmp_path, loud_first):
    path, halves = tmp_path / "a.mp3", [noise("loud", 1) / 32768, np.zeros(4 * RATE)]
    soundfile.write(path, np.concatenate(halves if loud_first else halves[::-1]), RATE)
    content = path.read_bytes()
    path.write_bytes(content[content.index(content[:2], 200) :])
    assert b"Xing" not in path.read_bytes()
    assert abs(soundfile.info(path).frames - 5 * RATE) > RATE, "libsndfile's guess is far off"
    # Without its tag, the encoder's delay and padding cannot be trimmed.
    assert 5 * RATE <= AudioFile(path).probe().samples == len(decoded(path)) < 5 * RATE + 2000


@pytest.mark.parametrize("encoding", [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")])
def test_a_hole_or_a_second_stream_is_named(tmp_path, encoding):
    path = tmp_path / "a.wav"
    soundfile.write(path, noise("any", 5) / 32768, RATE, encoding[1], format=encoding[0])
    content, middle = path.read_bytes(), path.stat().st_size // 2
    path.write_bytes(content[:middle] + bytes(400) + content[middle + 400 :])
    with pytest.raises(AudioError, match="cut off"):
        decoded(path)
    path.write_bytes(content + content)
    with pytest.raises(AudioError, match="several streams"):
        decoded(path)
