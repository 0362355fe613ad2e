"""The experiments of Ruitong Huang's *Instance-dependent analysis of learning algorithms*.

Each public module is a command, such as `python -m experiments.figure_4_5`. See docs/thesis.md.
"""
