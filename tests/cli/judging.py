"""What the tests of the metrics share: models whose outputs the test dictates, and their report."""

import json
from pathlib import Path

import numpy as np

from example import tool
from net import Net


def relay(shape, change=0.0, first=None, last=None):
    """A model whose output is its input "table" plus `change`. `first` is another input before it."""
    net = Net()
    if first:
        net.feed(first[0], first[1], dtype=first[2])
    values = net.zip("ADD", net.feed("table", shape), net.floats(change))
    return net.out(y=last(net, values) if last else values).build()


def verify(reference, candidate, *flags, status=0):
    """Runs in the current folder. Gives comparison.metric, or the message of a failure."""
    Path("a.tflite").write_bytes(reference)
    Path("b.tflite").write_bytes(candidate)
    done = tool(
        "verify", "a.tflite", "b.tflite", "--json", "r.json", "--verbose", *flags, status=status
    )
    assert "{option:" not in done.stdout + done.stderr
    if status > 1:
        return done.stderr
    report = json.loads(Path("r.json").read_text())
    return report["comparison"]["metric"] | {"summary": done.stdout}


def saved(name, **arrays):
    np.savez(name, **arrays)
    return f"{name}.npz"
