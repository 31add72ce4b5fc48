"""Memory follows the transitions, and long demonstrations are not held as text."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import irlx
from irlx.files import chunks
from irlx.files.transitions import read_transitions
from tests.helpers import TRANSITIONS, frame, read_demos, slow, write


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("header", [slow("episode,note"), "episode,subject"])
def test_long_demonstrations_take_few_bytes_a_row(header, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 6000)
    mdp, length = read_transitions(frame(TRANSITIONS)), 60_000
    rows = (f"{i // 3:0200},{i % 50:0200},home,stay\n" for i in range(length))
    text = f"{header},state,action\n" + "".join(rows)
    name = write(text)
    assert read_demos(name, mdp).counts().sum() == length
    arrow = [pa.total_allocated_bytes()]  # text is held by Arrow, whose memory tracemalloc cannot see

    def after_chunk(_):
        arrow.append(pa.total_allocated_bytes())

    traced = peak_bytes(lambda: read_demos(name, mdp, report=after_chunk))
    # Until the last chunk, Arrow may also hold a fixed amount that it has read ahead.
    assert len(arrow) > 30 and traced + arrow[-1] - arrow[0] < 120 * length
    with pytest.raises(irlx.InputError, match=f"line {length + 3}: state 'shop' cannot follow"):
        read_demos(write(text + "last,x,home,stay\nlast,x,shop,go\n"), mdp)


def test_a_large_mdp_is_never_dense():
    n = 20_000
    state = np.repeat(np.arange(n), 2)
    step = np.tile([0, 1], n)
    ring = pd.DataFrame({"state": state, "action": step, "next_state": (state + step) % n, "probability": 1})
    features = ring[["state", "action"]].assign(x=np.cos(state) * step)
    demos = ring.sample(500, random_state=0)
    keys = {"features": features, "independent": True, "method": "cloning"}
    irlx.fit(ring[:4].assign(next_state=0), ring[:1], method="cloning")  # load the code before measuring
    assert peak_bytes(lambda: irlx.fit(ring, demos, **keys)) < 2000 * n  # a dense matrix takes 8 n a state
