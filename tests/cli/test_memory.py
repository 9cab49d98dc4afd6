"""Peak memory stays under --memory-budget, twice the model's size, and 100 MB."""

import sys
from pathlib import Path

import numpy as np
import pytest

from example import TOOL, run
from net import RELU, Net

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's figure for the peak"),
    pytest.mark.usefixtures("here"),
]

# A child starts from its parent's peak, so a small Python stands between pytest and the program.
PRINT_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def assert_within(mebibytes, *arguments):
    command = [TOOL, *arguments, "--memory-budget", f"{mebibytes}M"]
    peak = 1024 * int(run(sys.executable, "-S", "-c", PRINT_PEAK, *command).stdout)
    assert peak < mebibytes * 2**20 + 2 * Path("m.tflite").stat().st_size + 100e6


def save(net, shape):
    Path("m.tflite").write_bytes(net.build())
    np.save("x.npy", np.random.default_rng(0).standard_normal(shape, np.float32))


@pytest.mark.parametrize("size", [-1, 192], ids=["free size", "fixed size"])
def test_many_threads_on_large_activations(size):
    n = Net()
    x = n.feed("x", (1, size, size, 1))
    n.out(y=n.conv(n.conv(n.conv(x, 32, 1, RELU), None, 3, RELU), 1, 1))
    save(n, (32, 1, 192, 192, 1))
    assert_within(64, "m.tflite", "--calib", "x.npy", "-o", "q.tflite", "--threads", 32)
    assert_within(64, "verify", "m.tflite", "q.tflite", "--data", "x.npy", "--threads", 32)


def test_verifying_more_layers_than_the_budget_holds():
    n = Net()
    x = n.feed("x", (1, 512, 1024))
    for _ in range(40):
        x = n.zip("MUL", x, -1.0)
    save(n.out(y=x), (2, 1, 512, 1024))
    assert_within(128, "verify", "m.tflite", "m.tflite", "--data", "x.npy")


def test_verifying_a_loop_counts_the_traces_of_each_turn():
    n = Net()

    def body(_, x):
        for _ in range(12):
            x = n.zip("MUL", x, -1.0)
        return [x]

    (y,) = n.loop(8, [n.feed("x", (1, 256, 1024))], body)
    save(n.out(y=y), (3, 1, 256, 1024))
    assert_within(128, "verify", "m.tflite", "m.tflite", "--data", "x.npy")


def test_weights_that_meet_float_data_are_not_all_held_as_floats():
    n = Net()
    x = n.feed("x", (32, 1024))
    for _ in range(24):
        x = n.dense(x, 1024)
    save(n.out(y=x), (1, 32, 1024))
    flags = ["--mode", "dynamic", "--effort", "fast", "--eval", "x.npy"]
    assert_within(16, "m.tflite", *flags, "-o", "q.tflite")


def test_a_signature_does_not_copy_the_others():
    n, keys = Net(), [f"s{i}" for i in range(150)]
    for key in keys:
        if key != keys[0]:
            n.subgraph()
        n.out(y=n.dense(n.dense(n.feed("x", (1, 8)), 8, RELU), 8)).signature(key)
    save(n, (16, 1, 8))
    assert_within(64, "m.tflite", *(f"--calib={key}=x.npy" for key in keys), "-o", "q.tflite")
