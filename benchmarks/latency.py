"""Times one inference of each float model beside the files that accuracy.py made of it."""

from pathlib import Path

import corpus
import models
from corpus import Case
from harness import new_parser, print_setup, print_table


def row_of(case: Case, folders: list[Path]) -> list[str]:
    files = [case.model, *(folder / f"{case.name}.tflite" for folder in folders)]
    sample = next(case.evaluation())
    usable = [file for file in files if models.runs(file, sample)]
    seconds = dict(zip(usable, models.latencies(usable, sample), strict=True))
    cells = [f"{1000 * seconds[file]:.3f}" if file in seconds else "fails" for file in files]
    return [f"`{case.name}`", *cells]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--work", type=Path, required=True, help="the work folder of accuracy.py")
    parser.add_argument("--columns", default="tensorflow,normal", help="default: %(default)s")
    args = parser.parse_intermixed_args()
    columns = args.columns.split(",")
    folders = [args.work / column for column in columns]
    if missing := [str(folder) for folder in folders if not folder.is_dir()]:
        parser.error(f"{', '.join(missing)} not found; run accuracy.py with these columns first")

    print_setup(args.tool, [models.RUNTIME_VERSION])
    rows = [row_of(case, folders) for case in corpus.load(args.corpus, args.cases)]
    print_table("One inference in milliseconds", ["Model", "Float", *columns], rows)


if __name__ == "__main__":
    main()
