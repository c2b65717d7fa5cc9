"""Gradient checkpointing, for a language model whose backward pass would fill the memory."""

from functools import partial

from torch.utils.checkpoint import checkpoint

from orientprobe.config.limits import recomputes_layers
from orientprobe.models.families.general import blocks_of
from orientprobe.models.runner import Runner


def spare_memory(runner: Runner, prompt_tokens: int) -> None:
    """A large model keeps only each layer's input, and computes the layer again on the way back."""
    model = runner.model
    layers, width = blocks_of(runner.family.language_model(model)), model.get_input_embeddings().embedding_dim
    if recomputes_layers(len(layers), width, prompt_tokens, model.dtype.itemsize, runner.device.type):
        # transformers' own switch works only in training mode, which would also turn dropout on.
        for layer in layers:
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
