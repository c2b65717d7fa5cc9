"""What a short trial of a model found on the machine that its jobs run on."""

from pydantic import BaseModel


class Check(BaseModel):
    problem: str = ""  # the cause and the fix, if the model cannot run
    device: str = ""
    dtype: str = ""
    native_dtype: str = ""  # the quickest that this device has
    peak_bytes: int = 0  # on the GPU, or in main memory without one
    difference: float = 0  # from the model's own forward pass, as a share of its norm
    frames_per_second: float = 0  # through the vision side
    prompt_tokens_per_second: float = 0
    seconds_per_step: float = 0  # to generate one more token for a batch
    threads: int = 1
