"""Scores from runs, sweeps and tables, and what can be said of them across seeds and tasks."""
