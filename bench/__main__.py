import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from . import engines
from .applications import APPLICATIONS
from .generation import CONTEXTS, WHISPERS
from .report import Row, table
from .suites import SUITES, Settings
from .workloads import LARGEST_BATCH, LAYERS, NETWORKS, UNTRAINED, Workloads, add_folder_options

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = [*APPLICATIONS, *CONTEXTS, *WHISPERS, *NETWORKS, *UNTRAINED, "yolox", *LAYERS]

KEY = """\
"x ENGINE" is {first}'s speed over that engine's: the median of {rounds} rounds' ratios. "x best" is against the
faster of ONNX Runtime (ort) and OpenVINO in their default modes. GMAC/s is {first}'s. dB is the output's size over
its difference from the file's operators as written; right engines differ by 20 to 35 dB on a whole network."""


def _names(text: str) -> list[str]:
    return text.split(",")


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in _names(text)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description="Times exint, ONNX Runtime and OpenVINO in turn, and prints Markdown tables.",
        epilog="suites:\n" + "\n".join(f"  {name:18}{suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--only", type=_names, default=["*"], help=f"patterns, such as 'resnet*', among {', '.join(WORKLOADS)}")
    add(
        "--engines",
        type=_names,
        default=list(engines.ENGINES),
        help=f"among {', '.join(engines.ENGINES)}; ENGINE:VARIABLE=value loads one with that in its environment",
    )
    add("--threads", type=_counts, default=[1, 2], help="default: 1,2")
    add("--batches", type=_counts, default=[1, 2, 4, 8, 16, 32], help="default: 1,2,4,8,16,32")
    add("--rounds", type=_count, default=15, help="default: 15")
    add("--isa", choices=engines.ONEDNN_ISAS, help="cap exint and OpenVINO; leaves ONNX Runtime out")
    add("--chart", type=Path, help="draw the networks to this SVG or PNG file")
    add("--markdown", type=Path, help="write the tables to this file too")
    add_folder_options(parser)
    add("--build", type=Path, default=ROOT / "build/release", help="holds libexint.so and peak")
    arguments = parser.parse_args()

    for what, given, known in (
        ("suite", arguments.suites, SUITES),
        ("engine", [spec.split(":")[0] for spec in arguments.engines], engines.ENGINES),
    ):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {what} {unknown[0]!r}; expected {', '.join(known)}")
    if max(arguments.batches) > LARGEST_BATCH:
        parser.error(f"the largest batch is {LARGEST_BATCH}")
    if not (arguments.shared / "models/photos").is_dir():
        parser.error(f"no photos in {arguments.shared / 'models/photos'}; see --shared")
    return arguments


def _describe(settings: Settings) -> str:
    from exint import _native

    isa = _native.describe_context(_native.create_context(1, 0, 0))[1]
    versions = {engines.engine_of(spec).package: engines.version(spec) for spec in settings.engines}
    return f"{_native.cpu_name()} ({isa}); " + ", ".join(f"{name} {version}" for name, version in versions.items())


def _report(arguments: argparse.Namespace, settings: Settings) -> Iterator[str]:
    machine = _describe(settings)
    yield machine
    if not arguments.suites:
        yield "\n" + KEY.format(first=settings.engines[0], rounds=settings.rounds)
    for name in arguments.suites or SUITES:
        rows: list[Row] = []
        yield from table(str(SUITES[name].__doc__), _kept(SUITES[name](settings), rows))
        if name == "networks" and arguments.chart and rows:
            from .chart import draw

            draw(rows, settings.engines, machine, arguments.chart)


def _kept(rows: Iterator[Row], kept: list[Row]) -> Iterator[Row]:
    for row in rows:
        kept.append(row)
        yield row


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(
        Workloads(arguments.workloads, arguments.shared / "models"),
        **{name: getattr(arguments, name) for name in ("build", "only", "engines", "threads", "batches", "rounds")},
    )
    if arguments.isa:
        settings = settings.capped(arguments.isa)
    if not settings.engines or not settings.chosen(WORKLOADS):
        sys.exit("nothing to time: --engines or --only leaves everything out")
    lines = []
    for line in _report(arguments, settings):
        print(line, flush=True)
        lines.append(line)
    if arguments.markdown:
        arguments.markdown.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
