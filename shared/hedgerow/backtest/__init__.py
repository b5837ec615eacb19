"""Runs rules over the past: `replay`, `compare`, and the oracles."""
