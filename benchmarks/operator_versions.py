"""Finds the first release that loads each version of each builtin operator.

Give the releases from the oldest to the newest, each as NAME=PYTHON: an enumerator of Release, and a
Python that has that tflite-runtime or ai-edge-litert. The rows go into
converter/targets/operator_versions.cc.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import models
from ai_edge_litert import schema_py_generated as schema

HIGHEST_VERSION = 16
LOADER = """
import pathlib, sys
try:
    import ai_edge_litert.interpreter as runtime
except ImportError:
    import tflite_runtime.interpreter as runtime
for file in pathlib.Path(sys.argv[1]).iterdir():
    try:
        runtime.Interpreter(model_content=file.read_bytes(), experimental_op_resolver_type=
                            runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        print(file.name)
    except (ValueError, RuntimeError):
        pass
"""


def write_models(folder: Path) -> None:
    """Each names one version of one operator, which is enough for the resolver to be asked."""
    for name, code in vars(schema.BuiltinOperator).items():
        for version in range(1, HIGHEST_VERSION + 1) if name.isupper() and name != "CUSTOM" else ():
            model = schema.ModelT(
                version=3,
                operatorCodes=[schema.OperatorCodeT(min(code, 127), None, version, code)],
                subgraphs=[schema.SubGraphT(tensors=[], operators=[], inputs=[], outputs=[])],
                buffers=[schema.BufferT()],
            )
            (folder / f"{name}.{version}").write_bytes(models.pack(model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="+", metavar="NAME=PYTHON")
    releases = [text.split("=", 1) for text in parser.parse_args().releases]
    highest = dict[str, int]()
    rows = list[tuple[str, int, str]]()
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder))
        for index, (release, python) in enumerate(releases):
            done = subprocess.run(
                [python, "-c", LOADER, folder], capture_output=True, text=True, check=True
            )
            loaded = sorted(
                (name, int(version))
                for name, version in (line.split(".") for line in done.stdout.split())
            )
            for name, version in loaded:
                if (
                    index > 0
                    and version > highest.get(name, 0)
                    and not any(r[::2] == (name, release) for r in rows)
                ):
                    rows.append((name, highest.get(name, 0) + 1, release))
            highest |= dict(loaded)
    for name, version, release in sorted(rows):
        print(f'{{"{name}", {version}, {release}}},')


if __name__ == "__main__":
    main()
