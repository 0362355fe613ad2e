"""Collects the results of the real jobs, and words the summary."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from benchmarks.timing import OURS, verdict


@dataclass
class _Row:
    seconds: dict = field(default_factory=dict)  # by seed, the best of the laps
    quality: dict = field(default_factory=dict)  # by seed
    warned: set = field(default_factory=set)

    def ratio_to(self, ours):
        """None unless both ran the same seeds."""
        if self.seconds and self.seconds.keys() == ours.seconds.keys():
            return sum(self.seconds.values()) / sum(ours.seconds.values())
        return None

    def remarks(self):
        scores = list(self.quality.values())
        parts = [f"{measure} {fmean(score[measure] for score in scores):#.6g}" for measure in scores[0]]
        if len(times := self.seconds.values()) > 1:
            parts.append(f"[{len(times)} seeds: {min(times):.3g} to {max(times):.3g} s]")
        if self.warned:
            parts.append(f"[{', '.join(sorted(self.warned))}]")
        return "  ".join(parts)


class Scoreboard:
    def __init__(self):
        self._jobs = {}
        self._rows = defaultdict(lambda: defaultdict(_Row))  # by job, then by side or reference
        self._missing = defaultdict(dict)
        self._legend = {}

    def enter(self, job, side, seed, version, seconds, quality, warned):
        self._jobs[job.key] = job
        self._legend[f"{side.name} ({version}): {side.note}".removesuffix(": ")] = None
        row = self._rows[job.key][side.name]
        row.seconds[seed] = min(seconds, row.seconds.get(seed, math.inf))
        row.quality[seed] = quality
        row.warned |= warned

    def has_reference(self, job, name, seed):
        return seed in self._rows[job.key][name].quality

    def refer(self, job, name, seed, quality):
        self._rows[job.key][name].quality[seed] = quality

    def miss(self, job, side, reason):
        self._jobs[job.key] = job
        self._missing[job.key][side.name] = reason

    def lines(self):
        for job in self._jobs.values():
            yield from ("", job.title)
            yield from (f"  {line}" for line in self._job_lines(job))
        yield from ("", *self._legend)

    def _job_lines(self, job):
        rows, missing = self._rows[job.key], self._missing[job.key]
        ours, ratios = rows.get(OURS, _Row()), {}
        for name, row in sorted(rows.items(), key=lambda item: not item[1].seconds):
            time = f"{1e3 * fmean(row.seconds.values()):.1f} ms" if row.seconds else "not timed"
            ratio = aim = ""
            if name != OURS and (value := row.ratio_to(ours)) is not None:
                ratios[name] = value
                ratio, aim = f"{value:.2f}×", verdict(value, job.targets.get(name))
            yield f"{name:<22}{time:>12}{ratio:>9}  {row.remarks()}  {aim}".rstrip()
        for name, reason in missing.items():
            yield f"{name:<22}MISSING: {reason}"
        if ratios:
            fastest = min(ratios, key=ratios.get)
            among = "" if len(ratios) == len(job.sides) - 1 else " that ran"
            yield f"=> {ratios[fastest]:.2f}× the speed of the fastest peer{among}, {fastest}"
