"""The `pretraining:` block of an experiment: how the contrastive model learns its encoders."""

from pydantic import Field

from featurestore.settings import Settings


class Pretraining(Settings):
    """Contrastive pre-training of `model: tfc`. The `training:` block governs fine-tuning."""

    epochs: int | None = Field(default=None, ge=0)
    """Passes over the training chunks; 0 for none. Left out, a fixed number of steps is taken."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The highest learning rate of pre-training."""
    batch_size: int | None = Field(default=None, ge=2)
    """Chunks that are contrasted with each other in one step."""
    temperature: float = Field(default=0.07, gt=0)
    """Divides the similarities in the contrastive loss."""
    labels: bool = True
    """Chunks of one label attract each other. If false, only a chunk's own views do (TF-C)."""
    freeze: bool = False
    """Fine-tuning leaves the encoders as they are, and trains only the classifier."""
    start_from: str | None = None
    """The folder of an earlier `tfc` run, whose encoders are the starting point."""
