"""What the commands share: their options, and how a figure is saved."""

import argparse
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent


class Options(NamedTuple):
    quick: bool
    repetitions: int
    out: Path


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer, got {text!r}")
    return int(text)


def parse(
    description: str | None, argv: Sequence[str] | None, *, repetitions: tuple[int, int] | None = None
) -> Options:
    """Read the command line. `repetitions` holds the full and the quick default; None offers no option."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small run, saved as NAME_quick.png")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: docs/figures, or build/figures with --quick"
    )
    full, quick = repetitions or (1, 1)
    if repetitions:
        parser.add_argument(
            "--repetitions", type=_count, metavar="N", help=f"default: {full}, or {quick} with --quick"
        )
    given = parser.parse_args(argv)
    return Options(
        quick=given.quick,
        repetitions=getattr(given, "repetitions", None) or (quick if given.quick else full),
        out=given.out or ROOT / ("build" if given.quick else "docs") / "figures",
    )


def save(figure: Figure, name: str, options: Options) -> Path:
    """Write the figure as a PNG with a palette, which is a third of the size."""
    path = options.out / (f"{name}_quick.png" if options.quick else f"{name}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=50 if options.quick else 110)
    with Image.open(drawn) as image:
        image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
    print(f"saved {path}")
    return path
