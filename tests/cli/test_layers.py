"""The converter's folders form layers, in the order that the architecture page gives."""

import re

from example import ROOT


def test_a_folder_of_the_converter_includes_only_those_before_it():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page[page.index("## The converter's layers") :].split("\n## ")[0]
    order = re.findall(r"^\| `(\w+)/` \|", table, re.MULTILINE)
    converter = ROOT / "converter"
    assert sorted(order) == sorted(path.name for path in converter.iterdir() if path.is_dir())
    for rank, folder in enumerate(order):
        for file in (converter / folder).iterdir():
            included = set(re.findall(r'#include "converter/([^/"]+)', file.read_text()))
            assert included <= set(order[: rank + 1]), file
