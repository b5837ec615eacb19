"""Simulated series that look like real ones."""

import numpy as np


def hourly_load(hours, experts, noise=100, seed=0):
    """Predictions and outcomes. The first expert is much the best."""
    rng = np.random.default_rng(seed)
    load = 4500 + 700 * np.sin(np.arange(hours) * np.pi / 12) + rng.normal(0, 100, hours)
    errors = rng.normal(0, noise, (hours, experts)) * np.r_[0.3, np.ones(experts - 1)]
    return load[:, None] + errors, load + rng.normal(0, noise / 2, hours)


def solar_output(days, seed=0):
    """Predictions, outcomes and hours. The experts are a tenth too high, and all say 0 at night."""
    rng, hours = np.random.default_rng(seed), np.arange(24 * days) % 24
    clear = np.maximum(0, -np.cos(hours * np.pi / 12) - 0.1) * 100
    expected = clear * rng.uniform(0.5, 1, len(hours))
    values = 1.1 * expected[:, None] * rng.normal(1, 0.05, (len(hours), 3))
    return values, expected * rng.normal(1, 0.1, len(hours)), hours
