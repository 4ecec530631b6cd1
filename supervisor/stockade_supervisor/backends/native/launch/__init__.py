"""The launcher: a small process beside the supervisor, which forks each native run's first process.

It is sent its source at its start, so these modules use the standard library alone, and only `from ... import` on
each other.
"""
