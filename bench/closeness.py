"""Times `congruence.assert_close` beside `torch.testing.assert_close`, on tensors that both pass.

It needs the package and PyTorch. The two take turns, and each time is the median of its turns.
"""

import time
from collections.abc import Callable
from statistics import median

import torch

import congruence

# The elements, how many calls make a turn, and how many turns each side takes.
SIZES = ((1000, 2000, 9), (64 << 20, 1, 5))


def nearly_equal(count: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Normal samples, and a copy in which a tenth are one step up or down."""
    random = torch.Generator().manual_seed(0)
    expected = torch.randn(count, generator=random).to(dtype)
    expected = torch.where(expected.abs() < 1e-3, 1, expected)
    words = expected.view(torch.int32 if dtype == torch.float32 else torch.int16)
    dice = torch.randint(20, (count,), generator=random, dtype=torch.int8)
    return (words + (dice == 0) - (dice == 1).to(words.dtype)).view(dtype), expected


def seconds(check: Callable[..., None], pair: tuple[torch.Tensor, ...], calls: int) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        check(*pair)
    return (time.perf_counter() - began) / calls


def main() -> None:
    for count, calls, turns in SIZES:
        for dtype in (torch.float32, torch.bfloat16, torch.float16):
            flat = nearly_equal(count, dtype)
            for columns in (count, 8192 if count % 8192 == 0 else 40):
                pair = tuple(it.view(-1, columns).squeeze(0) for it in flat)
                sides = (congruence.assert_close, torch.testing.assert_close)
                times = [[seconds(it, pair, calls) for it in sides] for _ in range(turns)]
                ours, theirs = map(median, zip(*times, strict=True))
                print(
                    f"{dtype} {list(pair[0].shape)}: {ours:.3g} s;"
                    f" PyTorch {theirs:.3g} s: {theirs / ours:.1f}x",
                    flush=True,
                )


if __name__ == "__main__":
    main()
