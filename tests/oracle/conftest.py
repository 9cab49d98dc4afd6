"""These tests hold quantize_model against the real runtimes. TFLQ_TOOL names the program."""

import os

import pytest

# Each run of a real runtime forks, which is unsafe once numpy has started threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Every conversion checks that each float rewrite keeps the outputs.
os.environ["TFLQ_CHECK_REWRITES"] = "1"
pytest.register_assert_rewrite("oracle")
