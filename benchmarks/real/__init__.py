"""Whole jobs on real data, each side's quality beside its time: `make bench-real`.

To add a job, append a `Job` to the `JOBS` of a bench file. To add a peer, append a `Python` or an `R` to
the job's sides.
"""
