"""Runs the first layers of a pretrained speech encoder, with PyTorch and transformers."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import gelu

from featurestore.errors import FeatureStoreError
from featurestore.transforms.device import (
    FAULTS,
    GPU_FAULTS,
    check_agreement,
    gist,
    refuse_if_demanded,
)
from featurestore.transforms.pretrained import RATE, Pretrained

CLASSES = {
    "whisper": "WhisperModel",
    "wav2vec2": "Wav2Vec2Model",
    "hubert": "HubertModel",
    "wavlm": "WavLMModel",
}
"""Named here, so that a model's own settings never choose the code that runs."""
TOLERANCE = 1e-3

# PyTorch spreads one stretch over the cores, and memory then does not grow with their number.
_one_at_a_time = threading.Lock()


def encode(
    model: Pretrained, layers: Sequence[int], device: str, samples: np.ndarray
) -> list[np.ndarray]:
    """For each layer, transformers' `hidden_states[layer]` as float32[frame, dimension]."""
    with _one_at_a_time, torch.inference_mode():
        encoder = _encoder(model, max(layers))
        if device == "cuda" or (device == "auto" and torch.cuda.is_available()):
            try:
                # cuDNN's default for convolutions keeps only three digits.
                with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                    return encoder.states(samples, layers, "cuda")
            except (*GPU_FAULTS, AssertionError) as error:
                refuse_if_demanded(device, error)
        elif device == "mps" or (device == "auto" and encoder.suits_apple is not False):
            try:
                return encoder.states_on_apple(samples, layers)
            except FAULTS["mps"] as error:
                encoder.suits_apple = False
                refuse_if_demanded(device, error)
        return encoder.states(samples, layers, "cpu")


class _Encoder:
    def __init__(self, model: Pretrained, depth: int) -> None:
        self._whisper, self._last = model.family == "whisper", model.depth
        size = {"encoder_layers": depth, "decoder_layers": 0}
        size = size if self._whisper else {"num_hidden_layers": max(depth, 1)}
        extractor = "WhisperFeatureExtractor" if self._whisper else "Wav2Vec2FeatureExtractor"
        try:
            with _quietly():
                self._extractor = getattr(transformers, extractor).from_pretrained(model.folder)
                network, report = getattr(transformers, CLASSES[model.family]).from_pretrained(
                    model.folder, dtype=torch.float32, output_loading_info=True, **size
                )
        except Exception as error:
            raise FeatureStoreError(
                f"the model in {model.folder} cannot be loaded ({gist(error)}). Fetch it again."
            ) from None
        unneeded = ("decoder.", "masked_spec_embed", "adapter.")
        if lacking := [key for key in report["missing_keys"] if not key.startswith(unneeded)]:
            raise FeatureStoreError(
                f"the model in {model.folder} has no weights for {min(lacking)}. Fetch it again."
            )
        self._network = (network.encoder if self._whisper else network).eval()
        self._device = "cpu"
        self.suits_apple: bool | None = None if torch.backends.mps.is_available() else False
        """None until it has been tried on Apple's GPU."""

    def states_on_apple(self, samples: np.ndarray, layers: Sequence[int]) -> list[np.ndarray]:
        """Some of its operations have been silently wrong, so the first stretch is checked."""
        found = self.states(samples, layers, "mps")
        if not self.suits_apple:
            check_agreement(
                np.stack(found), np.stack(self.states(samples, layers, "cpu")), TOLERANCE
            )
            self.suits_apple = True
        return found

    def states(self, samples: np.ndarray, layers: Sequence[int], device: str) -> list[np.ndarray]:
        if device != self._device:
            self._device = device
            self._network.to(device)
        given = self._extractor(samples, sampling_rate=RATE, padding=False, truncation=False)
        name = "input_features" if self._whisper else "input_values"
        inputs = torch.as_tensor(np.asarray(given[name]), dtype=torch.float32, device=device)
        states = self._of_whisper(inputs) if self._whisper else self._of_wav2vec2(inputs)
        return [states[layer][0].cpu().contiguous().numpy() for layer in layers]

    def _of_whisper(self, spectra: torch.Tensor) -> list[torch.Tensor]:
        """Its own `forward` refuses anything shorter than 30 s."""
        network = self._network
        frames = gelu(network.conv2(gelu(network.conv1(spectra)))).transpose(1, 2)
        states = [frames + network.embed_positions.weight[: frames.shape[1]]]
        for layer in network.layers:
            states.append(layer(states[-1], None))
        if len(network.layers) == self._last:
            states[-1] = network.layer_norm(states[-1])
        return states

    def _of_wav2vec2(self, samples: torch.Tensor) -> list[torch.Tensor]:
        layers, found = self._network.encoder.layers, list[Any]()
        # Some of these models end in a normalisation, which belongs only to their true last layer.
        with layers[-1].register_forward_hook(lambda _, __, output: found.append(output)):
            states = list(self._network(samples, output_hidden_states=True).hidden_states)
        if len(layers) < self._last:
            states[-1] = found[0][0] if isinstance(found[0], tuple) else found[0]
        return states


_encoder = lru_cache(4)(_Encoder)


@contextmanager
def _quietly() -> Iterator[None]:
    """Leaving out layers is meant, and transformers would list every weight of theirs."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
