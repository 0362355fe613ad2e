"""Fit subsamples of the real tables, and let mgcv score our penalties beside its own. Needs Rscript on PATH.

Usage: python -m tools.compare_reml [number of subsamples] [seed]
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from tests.real.subsamples import MODELS, fit, subsample

TOLERANCE = 0.01


def main(count: int = 120, seed: int = 0) -> bool:
    warnings.simplefilter("ignore")
    rng, jobs, gaps = np.random.default_rng(seed), [], []
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            name = list(MODELS)[index % len(MODELS)]
            model, rows = MODELS[name], subsample(name, int(rng.choice([300, 1000, 3000, 10_000])), rng)
            ours = fit(name, rows)
            if model.loss == "poisson" and model.offset:
                gaps.append(np.abs(fit(name, rows, as_rate=True).edf_ - ours.edf_))
            rows.to_csv(Path(folder, f"{index}.csv"), index=False)
            terms = [*model.linear, *(f"s({column}, bs='ps', k=20)" for column in model.smooth)]
            jobs.append(
                {
                    "name": f"{name}, {len(rows)} rows",
                    "file": f"{index}.csv",
                    "loss": model.loss,
                    "formula": "response ~ " + " + ".join([*terms, "offset(log_exposure)"]),
                    "penalties": " ".join(map(repr, ours.penalties_.values())),
                    "edf": ours.edf_,
                    "separated": "perfect separation" in ours.summary(),
                }
            )
        table = pd.DataFrame(jobs)
        table.to_csv(Path(folder, "jobs.tsv"), sep="\t", index=False)
        command = ["Rscript", str(Path(__file__).with_suffix(".R")), folder]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()

    theirs, ours, edf = np.loadtxt(lines, ndmin=2).T
    table["excess"] = ours - theirs
    print(table.sort_values("excess")[["name", "excess", "edf", "separated"]].tail(8).to_string())
    print(f"{count} subsamples, of which {table.separated.sum()} are separated")
    print(f"above mgcv's score by at most {table.excess.max():.2g}")
    print(
        f"below it by over {TOLERANCE} in {np.sum(table.excess < -TOLERANCE)}, "
        f"and by up to {-table.excess.min():.2g}"
    )
    print(f"at our penalties, mgcv's edf differs from ours by at most {np.abs(edf - table.edf).max():.2g}")
    print(f"in {len(gaps)} fits with an offset, the rate with weights differs by at most {max(gaps):.2g} edf")
    return bool(table.excess.max() <= TOLERANCE and max(gaps) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
