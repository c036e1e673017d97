"""One training step of the papers' networks, beside the same networks in PyTorch.

    taskset -c 0 python experiments/benchmarks/forecast_training.py [--quick]

A step is the forward pass, the gradient, clipping and Adam. PyTorch runs its own fused LSTM and attention, and like
ours computes only the last token where the output layer reads no other. Times are the least CPU time of some repeats.
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from owtjax.forecast import training
from owtjax.forecast.network_correction import NetworkSpec
from owtjax.forecast.registry import get_model_spec
from owtjax.forecast.settings import TrainingSettings
from owtjax.forecast.training import TrainingSchedule

if TYPE_CHECKING:
    import torch

WINDOW = 300
CHANNELS = 8
HORIZON = 70
LEARNING_RATE = 1e-3
REPEAT_COUNTS = {"default": 40, "paper": 4}

type TakeStep = Callable[[], None]


def split_into_patches(windows: "torch.Tensor", patch: int) -> "torch.Tensor":
    """Return `windows` (batch, samples, channels) as (batch, tokens, patch × channels), zero-padded at the start."""
    from torch.nn import functional

    padded = functional.pad(windows, (0, 0, -windows.shape[1] % patch, 0))
    return padded.reshape(len(windows), -1, patch * windows.shape[2])


def build_torch_bilstm(
    patch: int, filters: int, hidden: int, heads: int, dropout: float, **_: Any
) -> "torch.nn.Module":
    """Return CNN-BiLSTM-Attention in PyTorch, with the sizes that `owtjax.networks.CNNBiLSTMAttention` takes."""
    import torch
    from torch import nn
    from torch.nn import functional

    patch = patch or math.ceil(WINDOW / 32)

    class TorchCNNBiLSTMAttention(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            width = CHANNELS if patch == 1 else 2 * hidden
            self.embed = nn.Linear(patch * CHANNELS, width) if patch > 1 else nn.Identity()
            self.convolutions = nn.ModuleList(nn.Conv1d(width, filters, size, padding="same") for size in (3, 5, 7))
            self.batch_norm = nn.BatchNorm1d(3 * filters)
            self.first_lstm = nn.LSTM(3 * filters, hidden, bidirectional=True)
            self.second_lstm = nn.LSTM(2 * hidden, hidden, bidirectional=True)
            self.attention = nn.MultiheadAttention(2 * hidden, heads, dropout)
            self.norm = nn.LayerNorm(2 * hidden)
            self.head = nn.Linear(2 * hidden, HORIZON)

        def forward(self, windows: torch.Tensor) -> torch.Tensor:
            """Return forecasts (batch, horizon) from `windows` (batch, window, channels)."""
            steps = self.embed(split_into_patches(windows, patch)).transpose(1, 2)
            steps = functional.max_pool1d(torch.cat([convolve(steps) for convolve in self.convolutions], 1).relu(), 2)
            steps, _ = self.first_lstm(functional.dropout(self.batch_norm(steps), dropout).permute(2, 0, 1))
            steps, _ = self.second_lstm(steps * functional.dropout(torch.ones_like(steps[:1]), dropout))
            attended, _ = self.attention(steps[-1:], steps, steps, need_weights=False)
            return self.head(self.norm(steps[-1] + attended[0]))

    return TorchCNNBiLSTMAttention()


def build_torch_transformer(
    patch: int, width: int, heads: int, encoder_layers: int, feedforward: int, dropout: float, **_: Any
) -> "torch.nn.Module":
    """Return the F-Transformer in PyTorch, with the sizes that `owtjax.networks.FTransformer` takes."""
    import torch
    from torch import nn
    from torch.nn import functional

    patch = patch or math.ceil(WINDOW / 12)
    token_count = math.ceil(WINDOW / patch)
    block_arguments = (width, heads, feedforward, 0.0, "gelu")

    class TorchFTransformer(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed = nn.Linear(patch * CHANNELS, width)
            # Only their shapes affect the time.
            self.positional_encoding = torch.randn(token_count, width)
            self.dct_matrix = torch.randn(token_count, token_count) / token_count**0.5
            blocks = (nn.TransformerEncoderLayer(*block_arguments, batch_first=True) for _ in range(encoder_layers))
            self.encoder = nn.Sequential(*blocks)
            widen = nn.Linear(token_count, 2 * token_count, bias=False)
            narrow = nn.Linear(2 * token_count, token_count, bias=False)
            self.gate = nn.Sequential(widen, nn.ReLU(), nn.Dropout(dropout), narrow, nn.Sigmoid())
            self.decoder = nn.TransformerDecoderLayer(*block_arguments, batch_first=True)
            self.norm = nn.LayerNorm(width)
            self.head = nn.Linear(width, HORIZON)

        def forward(self, windows: torch.Tensor) -> torch.Tensor:
            """Return forecasts (batch, horizon) from `windows` (batch, window, channels)."""
            tokens = functional.gelu(self.embed(split_into_patches(windows, patch))) + self.positional_encoding
            memory = self.encoder(tokens)
            memory = self.norm(memory + memory * self.gate(memory.transpose(1, 2) @ self.dct_matrix).transpose(1, 2))
            decoder = self.decoder
            last = tokens[:, -1:]
            last = decoder.norm1(last + decoder.self_attn(last, tokens, tokens, need_weights=False)[0])
            last = decoder.norm2(last + decoder.multihead_attn(last, memory, memory, need_weights=False)[0])
            last = decoder.norm3(last + decoder.linear2(functional.gelu(decoder.linear1(last))))
            return self.head(last[:, 0])

    return TorchFTransformer()


def build_jax_step(spec: NetworkSpec, schedule: TrainingSchedule, windows: np.ndarray, targets: np.ndarray) -> TakeStep:
    """Return a function that takes one training step of our network `spec` on the batch `windows` and `targets`."""
    graph, _ = spec.trace_structure(training=True)
    state = training.init_train_state(spec, 0)

    def take_step() -> None:
        """Update the enclosing `state`, and wait until the device has finished."""
        nonlocal state
        state, loss = training.take_training_step(
            graph, schedule.use_huber_loss, state, (windows, None), targets, LEARNING_RATE, schedule.weight_decay
        )
        jax.block_until_ready(loss)

    return take_step


def build_torch_step(
    network: "torch.nn.Module", schedule: TrainingSchedule, windows: np.ndarray, targets: np.ndarray
) -> TakeStep:
    """Return a function that takes one training step of the PyTorch `network` on the batch `windows` and `targets`."""
    import torch

    torch.set_num_threads(1)
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True)
    compute_loss = torch.nn.functional.huber_loss if schedule.use_huber_loss else torch.nn.functional.mse_loss

    def take_step() -> None:
        """Update the weights of `network` in place, with the gradient's norm clipped as ours is."""
        optimizer.zero_grad()
        compute_loss(network(torch.from_numpy(windows)), torch.from_numpy(targets[..., 0])).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), training.MAX_GRADIENT_NORM)
        optimizer.step()

    return take_step


def measure_step_time(take_step: TakeStep, repeat_count: int) -> float:
    """Return the least CPU time in ms of `take_step`, over one warm-up call and `repeat_count` more."""
    durations = []
    for _ in range(repeat_count + 1):
        start = time.process_time()
        take_step()
        durations.append(time.process_time() - start)
    return 1e3 * min(durations)


def compare_step_times(model_name: str, preset: str) -> dict[str, str | float]:
    """Return a table row with the step times in ms, ours and PyTorch's, of the model `model_name` under `preset`."""
    settings = TrainingSettings(horizon=HORIZON, preset=preset)
    recipe = get_model_spec(model_name).select_recipe(settings, is_decomposed=False)
    shapes = {"window": WINDOW, "channels": CHANNELS, "horizon": HORIZON, "targets": 1}
    spec = NetworkSpec.bind_arguments(recipe.network_class, shapes, recipe.sizes)
    generator = np.random.default_rng(0)
    windows = generator.normal(size=(recipe.schedule.batch_size, WINDOW, CHANNELS)).astype(np.float32)
    targets = generator.normal(size=(recipe.schedule.batch_size, HORIZON, 1)).astype(np.float32)
    build_torch_network = build_torch_bilstm if model_name == "cnn-bilstm-attention" else build_torch_transformer
    torch_step = build_torch_step(build_torch_network(**dict(spec.arguments)), recipe.schedule, windows, targets)
    jax_ms = measure_step_time(build_jax_step(spec, recipe.schedule, windows, targets), REPEAT_COUNTS[preset])
    torch_ms = measure_step_time(torch_step, REPEAT_COUNTS[preset])
    return {
        "network": model_name,
        "sizes": preset,
        "owtjax_ms": jax_ms,
        "torch_ms": torch_ms,
        "ratio": jax_ms / torch_ms,
    }


def main() -> None:
    """Print the step times of each network at the default sizes and, without --quick, at the papers' sizes."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--networks", nargs="*", default=["f-transformer", "cnn-bilstm-attention"])
    arguments = parser.parse_args()
    presets = ["default"] if arguments.quick else ["default", "paper"]
    rows = [compare_step_times(name, preset) for preset in presets for name in arguments.networks]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
