"""A progress bar that appears only once work has proved long."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_DELAY_SECONDS = 2.0

Step = TypeVar("Step", bound=int)


def progress(steps: Iterable[Step], total: int | None, label: str) -> Iterator[Step]:
    """Pass on increasing step numbers, showing how far they are on a terminal or in a notebook."""
    steps = iter(steps)
    deadline = time.monotonic() + _DELAY_SECONDS
    for step in steps:
        yield step
        if time.monotonic() > deadline:
            break
    else:
        return

    from tqdm import tqdm

    # None means "only on a terminal", which a notebook is not.
    disable = False if "ipykernel" in sys.modules else None
    with tqdm(desc=label, total=total, initial=step, leave=False, disable=disable) as bar:
        for step in steps:
            bar.update(step - bar.n)
            yield step
