import shutil

import pytest

from example import ROOT, TOOL, run


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder outside the checkout, with tflq in prefix/ and site/, and a copy of examples/."""
    folder = tmp_path_factory.mktemp("installed")
    build = TOOL.parents[1]
    run("cmake", "--install", build, "--prefix", folder / "moved")
    (folder / "moved").rename(folder / "prefix")
    run("cmake", "--install", build, "--prefix", folder / "site", "--component", "python")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder
