"""Features for a table of taxi trips: pandas holds and groups the columns, and arrays do the arithmetic and the fit."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
n = 1_500_000
trips = pd.DataFrame(
    {
        "lat0": rng.normal(40.75, 0.04, n),
        "lon0": rng.normal(-73.98, 0.04, n),
        "lat1": rng.normal(40.75, 0.05, n),
        "lon1": rng.normal(-73.98, 0.05, n),
        "driver": rng.integers(0, 5000, n),
        "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90 * 86400, n), unit="s"),
    }
)


def haversine(lat0, lon0, lat1, lon1):
    lat0, lon0, lat1, lon1 = map(np.radians, (lat0, lon0, lat1, lon1))
    a = np.sin((lat1 - lat0) / 2) ** 2 + np.cos(lat0) * np.cos(lat1) * np.sin((lon1 - lon0) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(a))


trips["km"] = haversine(trips.lat0, trips.lon0, trips.lat1, trips.lon1)
trips["airport_km"] = haversine(trips.lat1.to_numpy(), trips.lon1.to_numpy(), 40.64, -73.78)
trips["hour"] = trips.start.dt.hour
trips["period"] = np.select([trips.hour < 6, trips.hour.between(16, 19)], [0, 2], default=1)
trips["fare"] = (3 + 1.8 * trips.km + np.where(trips.period == 2, 2.5, 0)) * rng.lognormal(0, 0.15, n)
trips.loc[rng.random(n) < 0.02, "fare"] = np.nan
trips["fare"] = trips.fare.fillna(trips.groupby("period").fare.transform("median"))
low, high = np.percentile(trips.fare, [0.5, 99.5])
trips["log_fare"] = np.log1p(np.clip(trips.fare, low, high))

angle = 2 * np.pi * trips.hour.to_numpy() / 24
X = np.column_stack([np.log1p(trips.km), trips.airport_km, np.sin(angle), np.cos(angle), trips.period == 2])
X = (X - X.mean(axis=0)) / X.std(axis=0)
X = np.hstack([np.ones((n, 1)), X])
y = trips.log_fare.to_numpy()
weights = np.ones(n)
for _ in range(6):
    beta = np.linalg.solve(X.T @ (X * weights[:, None]), X.T @ (weights * y))
    residual = y - X @ beta
    weights = np.minimum(1, 1.345 * residual.std() / np.maximum(np.abs(residual), 1e-12))
trips["residual"] = residual

drivers = trips.groupby("driver").agg(trips=("fare", "size"), bias=("residual", "mean"))
print(
    beta[0], beta[1], beta[5], np.sqrt(np.mean(residual**2)), np.average(drivers.bias**2, weights=drivers.trips) ** 0.5
)
