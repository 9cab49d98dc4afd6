"""Writes the tests' transformers into FOLDER, shrunk to a size that the fuzzer can mutate.

Usage: PYTHONPATH=tests/oracle python tests/fuzz/transformer_seeds.py FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

from small_transformers import Transformer, lone_attention
from test_transformers import DECODER, LAYOUTS


def main(folder: Path) -> None:
    nets = {"long attention": lone_attention(130)}
    for name, layout in {**LAYOUTS, "tied": replace(DECODER, head="tied")}.items():
        nets[name] = Transformer(replace(layout, width=16, tokens=6, blocks=1))
    folder.mkdir(parents=True, exist_ok=True)
    for name, net in nets.items():
        (folder / name.replace(" ", "_")).write_bytes(net.build())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
