"""Run mesh beside its peers, round by round, each at its best settings and with its output checked.

Saves the results as JSON, and prints them as Markdown. With --report, makes the tables and the chart from
saved results instead. With --quality, measures how close each contender is to F32 instead. Exits with 1 if an
engine failed or disagreed with mesh, and 2 if nothing could run.
"""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from . import BenchError, install
from .catalog import BASE_PACKAGES, CPU_PEERS, GPU_PEERS, MESH_PRECISIONS, MESH_VARIANTS, PEERS, QUALITY_PEERS
from .race import race
from .results import load_results
from .tables import markdown
from .workloads import TITLES, USUAL

CHECKOUT = Path(__file__).resolve().parents[2]


def names_among(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return names

    return parse


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def absolute(text: str) -> Path:
    return Path(text).absolute()


def usual_peers(options: argparse.Namespace) -> list[str]:
    if options.quality:
        return [*MESH_PRECISIONS, *QUALITY_PEERS]
    return [*MESH_PRECISIONS, *GPU_PEERS] if options.gpu else [*MESH_VARIANTS, *CPU_PEERS]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench-peers", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    peers = [*MESH_VARIANTS, *PEERS]

    def add_path(flag: str, kind: str, default: Path | None, meaning: str) -> None:
        add(flag, metavar=kind, type=absolute, default=default, help=meaning)

    add("--gpu", action="store_true", help="run on the GPU, beside the peers that use PyTorch")
    add("--peers", metavar="A,B", type=names_among(peers), help=f"some of {', '.join(peers)}")
    add("--workloads", metavar="A,B", type=names_among(TITLES), help=f"some of {', '.join(TITLES)}")
    add("--rounds", metavar="N", type=positive, default=3, help="default: 3")
    add("--threads", metavar="N", type=positive, default=len(os.sched_getaffinity(0)), help="default: all")
    add_path("--build", "DIR", CHECKOUT / "build", "mesh's build folder; default: build")
    add_path("--model", "DIR", None, "a GPT-2 model; default: seeded weights of the 124M shape")
    add_path("--venv", "DIR", CHECKOUT / ".venv-peers", "where to install the peers; default: .venv-peers")
    add("--no-install", action="store_true", help="use this Python, and skip the peers that it lacks")
    add_path("--work", "DIR", None, "converted models and logs; default: peers in the build folder")
    add_path("--output", "FILE", None, "the results; default: cpu.json or gpu.json in the work folder")
    add_path("--settings", "FILE", None, "skip tuning, and use the settings that won in these results")
    add(
        "--no-autotune", action="store_true", help="leave out torch.compile's slow searches, for a quick look"
    )
    add(
        "--report",
        metavar="FILE",
        type=absolute,
        nargs="+",
        help="show these results, or their --peers and --workloads, and run nothing",
    )
    add_path("--chart", "FILE.svg", None, "also draw the chart")
    add_path("--quality", "TEXT", None, "time nothing, and compare predictions on this file; needs --model")
    add("--wikitext", action="store_true", help="that file is raw WikiText: join its lines in the usual way")
    add("--windows", metavar="N", type=positive, default=32, help="spread over that file; default: 32")
    options = parser.parse_args()

    options.shown = options.peers, options.workloads
    options.peers = options.peers or usual_peers(options)
    options.workloads = options.workloads or USUAL
    options.work = options.work or options.build / "peers"
    options.output = options.output or options.work / ("gpu.json" if options.gpu else "cpu.json")
    if options.gpu and (
        others := [name for name in options.peers if name not in [*MESH_VARIANTS, *GPU_PEERS]]
    ):
        parser.error(f"--gpu cannot run {', '.join(others)}")
    if options.quality and not options.model:
        parser.error("--quality needs real weights: give --model")
    if options.chart and options.chart.suffix != ".svg":
        parser.error(f"the name of --chart must end in .svg: {options.chart}")
    return options


def provide_packages(options: argparse.Namespace) -> None:
    packages = ["matplotlib"] if options.chart else []
    if not options.report:
        if not (options.build / "mesh-bench").is_file():
            raise BenchError(f"no mesh-bench in {options.build}: build mesh, or give --build")
        packages += BASE_PACKAGES
        packages += [
            package for name in options.peers if name in PEERS for package in PEERS[name].family.packages
        ]
    if packages and not options.no_install:
        install.enter(options.venv)
        install.install(packages)
    if options.chart and install.missing(["matplotlib"]):
        raise BenchError("--chart needs matplotlib")


def main() -> int:
    options = parse_options()
    # Unwinds, so that the stopped workers are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        provide_packages(options)
        if options.quality:
            from .quality import compare_quality

            print(compare_quality(options))
            return 0
        files = [load_results(path) for path in options.report] if options.report else [race(options)]
        files = [results.narrowed(*options.shown) for results in files]
        print("\n".join(map(markdown, files)), end="")
        if options.chart:
            from .chart import draw_chart

            draw_chart(files, options.chart)
    except (BenchError, OSError) as error:
        print(f"bench-peers: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    failed = any(cell.error for row in files[0].rows.values() for cell in row.cells.values())
    return int(failed and not options.report)
