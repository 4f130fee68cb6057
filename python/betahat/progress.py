"""A progress bar for long runs."""

import sys
import time
from typing import Any, Self

PATIENCE = 1.0  # seconds before a bar appears


class Progress:
    """A context, called with each amount done. The bar goes to standard error, on a terminal or in a notebook."""

    _done = 0.0
    _bar: Any = None

    def __init__(self, total: float, label: str) -> None:
        self._total, self._label, self._start = total, label, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __call__(self, amount: float) -> None:
        self._done = min(self._done + amount, self._total)
        if self._bar is not None:
            self._bar.update(self._done - self._bar.n)
        elif time.monotonic() - self._start >= PATIENCE and _is_watched():
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
            self._bar = tqdm(total=self._total, initial=self._done, desc=self._label, leave=False, bar_format=layout)

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
