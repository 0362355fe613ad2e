"""Remove eye blinks from a continuous EEG recording.

ICA is fitted to a high-passed copy. The components that follow a channel near the eyes are then
subtracted from the recording as it was, unfiltered. Look at the plot before you trust the result.

    python clean_blinks.py eeg.csv --rate 128 --eye FPz
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import signal

from instfast import ICA, plot


def filtered(values, rate, band, kind):
    return signal.sosfiltfilt(signal.butter(4, band, kind, fs=rate, output="sos"), values, axis=0)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recording", type=Path, help="samples by channels: .npy, or CSV with a header")
    parser.add_argument("--rate", type=float, required=True, help="samples per second")
    parser.add_argument(
        "--eye", required=True, help="a channel that shows blinks; in a .npy, its number from 0"
    )
    parser.add_argument("--ignore", nargs="+", default=[], help="columns to leave as they are, such as time")
    parser.add_argument("--threshold", type=float, default=0.7, help="least correlation with --eye (0.7)")
    parser.add_argument("--output", type=Path, help="the cleaned recording (NAME-clean, in this folder)")
    parser.add_argument("--plot", default="blinks.png", help="the figure (blinks.png)")
    args = parser.parse_args(argv)

    is_npy = args.recording.suffix == ".npy"
    data = (
        pd.DataFrame(np.load(args.recording)).rename(columns=str) if is_npy else pd.read_csv(args.recording)
    )
    if missing := [name for name in [args.eye, *args.ignore] if name not in data]:
        parser.error(f"no column {missing}; the file has {list(data)}")
    if args.rate <= 20:
        parser.error("--rate must be above 20, since blinks are sought between 1 and 10 Hz")
    eeg = data.drop(columns=args.ignore)
    if unusable := [name for name in eeg if eeg[name].dtype.kind not in "fiu" or eeg[name].isna().any()]:
        parser.error(f"the columns {unusable} hold text or gaps; repair them, or pass them to --ignore")

    # Slow drifts would take up components of their own.
    steady = pd.DataFrame(filtered(eeg, args.rate, 1, "highpass"), columns=eeg.columns)
    ica = ICA().fit(steady)
    slow = filtered(np.column_stack([data[args.eye], ica.transform(steady)]), args.rate, [1, 10], "bandpass")
    likeness = np.abs(np.corrcoef(slow.T)[0, 1:])
    closest = np.argsort(-likeness)[:5]
    blinks = np.flatnonzero(likeness >= args.threshold)
    print(f"component  correlation with channel {args.eye}  kurtosis")
    for k in closest:
        print(f"{k:9}  {likeness[k]:{25 + len(args.eye)}.2f}  {ica.kurtosis_[k]:8.1f}")
    if not blinks.size:
        parser.exit(1, "No component reaches --threshold, so nothing was removed or saved.\n")

    cleaned = data.copy()
    cleaned[eeg.columns] = ica.remove(eeg - eeg.mean(), blinks) + eeg.mean()  # each channel keeps its offset
    output = args.output or Path(f"{args.recording.stem}-clean{'.npy' if is_npy else '.csv'}")
    if output.suffix == ".npy":
        np.save(output, cleaned.to_numpy())
    else:
        cleaned.to_csv(output, index=False)

    figure, (top, bottom) = plt.subplots(2, figsize=(10, 6), sharex=True, layout="constrained")
    plot.sources(ica, steady, components=closest, sampling_rate=args.rate, ax=top)
    top.set(title=f"The components most like channel {args.eye}; removed: {blinks.tolist()}", xlabel="")
    for label, frame in [("recorded", data), ("cleaned", cleaned)]:
        bottom.plot(np.arange(len(frame)) / args.rate, frame[args.eye], linewidth=0.6, label=label)
    bottom.set(xlabel="time (s)", ylabel=f"channel {args.eye}")
    bottom.legend(loc="upper right")
    figure.savefig(args.plot)
    plt.close(figure)
    print(f"Removed {blinks.tolist()} of {ica.n_components_} components. Saved {output} and {args.plot}.")


if __name__ == "__main__":
    main()
