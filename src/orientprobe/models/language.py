"""What the language model makes of a batch: its answer, and its likelihood for given answers."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional
from transformers import GenerationConfig

from orientprobe.errors import StudyError
from orientprobe.models.runner import Images, Runner


def describe_decoding(max_new_tokens: int, temperature: float, seed: int) -> dict[str, Any]:
    """All that decides an answer, given the logits. There is no penalty, and no cut of unlikely tokens."""
    sampling = {"method": "sample", "temperature": temperature, "seed": seed} if temperature else {"method": "greedy"}
    return sampling | {"max_new_tokens": max_new_tokens}


class Reading:
    """A batch of prompts, read once up to the last token. Generating and scoring both go on from there."""

    @torch.inference_mode()
    def __init__(self, runner: Runner, batch: Sequence[Images]) -> None:
        self.model, self.tokenizer, self.chat = runner.model, runner.processor.tokenizer, runner.chat()
        inputs = runner.inputs(batch)
        self.text = {key: inputs[key] for key in runner.text}
        all_but_last = inputs | {key: value[:, :-1] for key, value in self.text.items()}
        self.cache = self.model(**all_but_last, use_cache=True, logits_to_keep=1).cache

    def _answer_tokens(self, angle: float) -> list[int]:
        answer = f"{'' if self.chat[-1].isspace() else ' '}{angle:g} degrees"
        prompt, both = self.tokenizer([self.chat, self.chat + answer], add_special_tokens=False)["input_ids"]
        shared = next((index for index, token in enumerate(prompt) if token != both[index]), len(prompt))
        return both[shared:]

    @torch.inference_mode()
    def log_likelihoods(self, angles: Sequence[float]) -> torch.Tensor:
        """[frames, angles]: the log-probability that the answer begins "N degrees"."""
        prompt, head = self.text["input_ids"], self.model.get_output_embeddings()
        # Logits in bfloat16 move in steps of about 0.1, which is as large as the effects we look for.
        weight, bias = head.weight.float(), None if head.bias is None else head.bias.float()
        columns = []
        with head.register_forward_hook(lambda _, args, __: functional.linear(args[0].to(weight), weight, bias)):
            for angle in angles:
                answer = prompt.new_tensor(self._answer_tokens(angle)).expand(len(prompt), -1)
                given = torch.cat([prompt[:, -1:], answer[:, :-1]], dim=1)
                logits = self.model(input_ids=given, cache=copy.deepcopy(self.cache), use_cache=True).logits
                columns.append(
                    logits.log_softmax(dim=-1).gather(2, answer[..., None].to(logits.device)).sum(dim=(1, 2))
                )
        likelihoods = torch.stack(columns, dim=1).cpu()
        if not likelihoods.isfinite().all():
            raise StudyError("The model's logits hold NaN or infinity. Set 'dtype: float32', or check the weights.")
        return likelihoods

    @torch.inference_mode()
    def answers(self, max_new_tokens: int, temperature: float, seeds: Sequence[int]) -> list[tuple[str, bool]]:
        """Each frame's text, and whether it was cut off. Uses up the reading.

        Each frame samples from its own seed, so the batch does not matter.
        """
        # On the CPU, since on CUDA one seed gives other numbers on each kind of card.
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]

        def sample(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            # The largest of logit / T plus Gumbel noise is a draw from the softmax.
            noise = torch.stack([torch.empty(scores.shape[1]).exponential_(generator=source) for source in generators])
            return scores / temperature - noise.to(scores.device).log()

        # Replaced, because `generate` fills whatever is left unsaid from the checkpoint's own settings.
        published = self.model.generation_config
        ends = published.eos_token_id
        self.model.generation_config = GenerationConfig(
            eos_token_id=ends, pad_token_id=published.pad_token_id, max_new_tokens=max_new_tokens, use_cache=True
        )
        tokens = self.model.generate(
            **self.text,
            cache=self.cache,
            generation_config=self.model.generation_config,
            logits_processor=[sample] if temperature else [],
        )[:, self.text["input_ids"].shape[1] :]
        ended = torch.isin(tokens, tokens.new_tensor([] if ends is None else ends)).any(dim=1).tolist()
        texts = self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [(text.strip(), not done) for text, done in zip(texts, ended, strict=True)]
