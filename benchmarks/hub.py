"""A season of a forecast hub's quantiles, laid out as FluSight's is."""

from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy.special import ndtri

LEVELS = np.round([0.01, 0.025, *np.arange(0.05, 0.96, 0.05), 0.975, 0.99], 3)
LOCATIONS, HORIZONS, MODELS = 53, 4, 35


def write_hub(folder, weeks=38, seed=0):
    """A file for each model and week, of which a tenth are missing. Returns all the files."""
    rng, places = np.random.default_rng(seed), np.array([f"{n:02}" for n in range(LOCATIONS)])
    days = np.datetime64(first := date(2023, 10, 14)) + 7 * np.arange(weeks + HORIZONS)
    truth = np.exp(rng.normal(5, 1, (LOCATIONS, 1)) + rng.normal(0, 0.2, len(days)).cumsum())
    (folder / "target-data").mkdir(parents=True)
    observed = {"target_end_date": np.tile(days, LOCATIONS), "location": places.repeat(len(days))}
    pl.DataFrame(observed | {"observation": truth.round().ravel()}).write_csv(
        folder / "target-data" / "time-series.csv"
    )
    place, ahead, level = np.indices((LOCATIONS, HORIZONS, len(LEVELS))).reshape(3, -1)
    for model, error in enumerate(np.linspace(0.1, 0.5, MODELS)):
        (own := folder / "model-output" / f"team-model{model}").mkdir(parents=True)
        for week in np.flatnonzero(rng.random(weeks) > 0.1).tolist():
            scores = rng.normal(size=(LOCATIONS, HORIZONS))[place, ahead] + ndtri(LEVELS)[level]
            issued = first + timedelta(weeks=week)
            lines = {
                "reference_date": issued,
                "target": "wk inc flu hosp",
                "horizon": ahead,
                "target_end_date": days[week + ahead],
                "location": places[place],
                "output_type": "quantile",
                "output_type_id": LEVELS[level],
                "value": truth[place, week + ahead] * np.exp(error * scores),
            }
            pl.DataFrame(lines).write_csv(own / f"{issued}-{own.name}.csv")
    return sorted(folder.rglob("*.csv"))
