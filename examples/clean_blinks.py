"""Remove eye blinks from a continuous EEG recording.

ICA is fitted to a high-passed copy. The components that follow a channel near the eyes are then
subtracted from the recording as it was, unfiltered. Look at the plot before you trust the result.

    python clean_blinks.py eeg.csv --rate 128 --eye FPz
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _columns import moves_one_way, numbers
from _command import make_parser, run, say
from _files import read_table, require_columns, write_table
from scipy import signal

from instfast import ICA, plot


def filtered(values, rate, band, kind):
    return signal.sosfiltfilt(signal.butter(4, band, kind, fs=rate, output="sos"), values, axis=0)


def read_recording(args):
    """The whole table, and its channels."""
    if args.recording.suffix.lower() == ".npy":
        data = pd.DataFrame(np.load(args.recording)).rename(columns=str)
        require_columns(data, [args.eye, *args.ignore])
    else:
        data = read_table(args.recording, args.csv, [args.eye], text=args.ignore, missing=[])
    advice = "If it is not a channel, pass it to --ignore."
    eeg = numbers(data, data.columns.drop(args.ignore), advice)
    for name, channel in eeg.items():
        if channel.isna().any():
            raise ValueError(f"column {name!r} has a gap in data row {channel.isna().idxmax() + 1}. {advice}")
        # The filter leaves almost nothing of a ramp, so ICA would give it an enormous weight.
        if moves_one_way(channel):
            raise ValueError(f"column {name!r} looks like a time, counter or marker. Pass it to --ignore.")
    return data, eeg


def arguments():
    parser = make_parser(__doc__)
    parser.add_argument("recording", type=Path, help="samples by channels: .npy, or CSV with a header")
    parser.add_argument("--rate", type=float, required=True, help="samples per second")
    parser.add_argument(
        "--eye", required=True, help="a channel that shows blinks; in a .npy, its number from 0"
    )
    parser.add_argument("--ignore", nargs="+", default=[], help="columns to leave as they are, such as time")
    parser.add_argument("--threshold", type=float, default=0.7, help="least correlation with --eye (0.7)")
    parser.add_argument("--output", type=Path, help="the cleaned recording (NAME-clean, in this folder)")
    parser.add_argument("--plot", default="blinks.png", help="the figure (blinks.png)")
    return parser


def main(args):
    if args.rate <= 20:
        raise ValueError("--rate must be above 20, since blinks are sought between 1 and 10 Hz")
    if args.eye in args.ignore:
        raise ValueError("--eye must be one of the channels, so it cannot be in --ignore")
    data, eeg = read_recording(args)
    if len(eeg) < 2 * args.rate:
        raise ValueError(f"{len(eeg)} samples are less than two seconds; is there a row for each sample?")

    # Slow drifts would take up components of their own.
    steady = pd.DataFrame(filtered(eeg, args.rate, 1, "highpass"), columns=eeg.columns)
    ica = ICA().fit(steady)
    slow = filtered(np.column_stack([eeg[args.eye], ica.transform(steady)]), args.rate, [1, 10], "bandpass")
    likeness = np.abs(np.corrcoef(slow.T)[0, 1:])
    closest = np.argsort(-likeness)[:5]
    blinks = np.flatnonzero(likeness >= args.threshold)
    say(f"component  correlation with channel {args.eye}  kurtosis")
    for k in closest:
        say(f"{k:9}  {likeness[k]:{25 + len(args.eye)}.2f}  {ica.kurtosis_[k]:8.1f}")
    if not blinks.size:
        say("No component reaches --threshold, so nothing was removed or saved.")
        sys.exit(1)

    cleaned = data.copy()
    cleaned[eeg.columns] = ica.remove(eeg - eeg.mean(), blinks) + eeg.mean()  # each channel keeps its offset
    is_npy = args.recording.suffix.lower() == ".npy"
    output = args.output or Path(f"{args.recording.stem}-clean{'.npy' if is_npy else '.csv'}")
    if output.suffix == ".npy":
        np.save(output, cleaned.to_numpy(np.float32 if (data.dtypes == np.float32).all() else float))
    else:
        write_table(cleaned, output, index=False)

    figure, (top, bottom) = plt.subplots(2, figsize=(10, 6), sharex=True, layout="constrained")
    plot.sources(ica, steady, components=closest, sampling_rate=args.rate, ax=top)
    top.set_title(f"Components most like channel {args.eye}; removed: {blinks.tolist()}", parse_math=False)
    top.set_xlabel("")
    for label, frame in [("recorded", eeg), ("cleaned", cleaned)]:
        bottom.plot(np.arange(len(frame)) / args.rate, frame[args.eye], linewidth=0.6, label=label)
    bottom.set_xlabel("time (s)")
    bottom.set_ylabel(f"channel {args.eye}", parse_math=False)
    bottom.legend(loc="upper right")
    figure.savefig(args.plot)
    plt.close(figure)
    say(f"Removed {blinks.tolist()} of {ica.n_components_} components. Saved {output} and {args.plot}.")


if __name__ == "__main__":
    run(main, arguments())
