"""Learners that use a GPU, and go on with the processor when it fails them."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import wraps

import torch
from torch import nn

from featurestore.transforms.device import FAULTS, GPU_FAULTS, GPUS, gist, refuse_if_demanded
from models.learner import Learner, ModelSpec
from models.training.apple import check_against_processor, moved
from models.training.checkpoints import Weights
from models.training.ensemble import members
from models.training.machine import gpu_obstacle, present_gpu, torch_device

SMALL_BATCH = 1 << 20
"""A batch of more values than this keeps several cores busy, and takes much memory."""


class NetworkLearner(Learner):
    """Its networks are built and loaded on the processor. Methods marked `on_device` move them."""

    has_trials = True
    network: nn.Module

    def __init__(self, spec: ModelSpec, device: str = "auto") -> None:
        obstacle = gpu_obstacle(gpu) if device == "auto" and (gpu := present_gpu()) else None
        super().__init__(spec, "cpu" if obstacle else torch_device(device))
        self._asked, self._unproven = device, self.device == "mps"
        self.checkpoints: dict[str, Weights] = {}
        """On the processor, the best first."""
        self.members: list[nn.Module] = []
        if obstacle:
            self.notes.append(f"The network ran on the processor. {obstacle}.")

    @abstractmethod
    def _build(self) -> None:
        """Make the untrained `network`, and all else that training changes."""

    def _adopt(self, checkpoints: dict[str, Weights]) -> None:
        self.checkpoints, self.members = checkpoints, members(self.network, checkpoints.values())

    def _enter_gpu(self) -> None:
        if self._unproven:
            first = self.members[0] if self.members else self.network
            check_against_processor(first, list(self.spec.shapes.values()))
            self._unproven = False
        for network in (self.network, *self.members):
            moved(network, self.device)

    def _leave_gpu(self) -> None:
        """Nothing is copied back, since a GPU that has failed may not answer."""
        gpu, self.device = self.device, "cpu"
        self._build()
        if self.checkpoints:
            self._adopt(self.checkpoints)
        with suppress(*GPU_FAULTS):
            torch.get_device_module(gpu).empty_cache()


def on_device[Owner: NetworkLearner, Given, Result](
    method: Callable[[Owner, Given], Result],
) -> Callable[..., Result]:
    """If the GPU fails, the method is called again on the processor, as it is after a kill."""

    @wraps(method)
    def guarded(self: Owner, *arguments: Given, **named: Given) -> Result:
        if self.device in GPUS:
            notes = list(self.notes)
            try:
                self._enter_gpu()
                return method(self, *arguments, **named)
            except FAULTS[self.device] as error:
                refuse_if_demanded(self._asked, error)
                note = f"The GPU failed ({gist(error)}), so the network went on with the processor."
            self.notes = [*notes, note]
            self._leave_gpu()
        return method(self, *arguments, **named)

    return guarded
