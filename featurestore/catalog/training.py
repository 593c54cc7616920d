"""An experiment's `training:` block."""

from typing import Any

from pydantic import Field

from featurestore.settings import Settings


class Training(Settings):
    """How a network is trained. A key left out takes the model's or the preset's default."""

    epochs: int | None = Field(default=None, ge=1, le=1_000_000)
    """Passes over the training segments. The default suits the amount of data."""
    batch_size: int | None = Field(default=None, ge=2, le=65_536)
    """Segments in each update. Gradients are accumulated when they do not fit in memory."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The learning rate at its peak."""
    weight_decay: float | None = Field(default=None, ge=0)
    """How strongly weights are pulled toward zero."""
    patience: int | None = Field(default=None, ge=0)
    """Stop after this many epochs without a better validation score. 0 never stops early."""
    average: int | None = Field(default=None, ge=1, le=10)
    """How many of the best checkpoints are kept and averaged."""
    balance: bool | None = None
    """Draw the classes equally often."""
    augment: bool | None = None
    """Alter the training segments at random."""

    def given(self) -> dict[str, Any]:
        """The keys that are set, to lay over a model's defaults."""
        return self.model_dump(exclude_none=True)
