"""Alternating least squares on sparse film ratings, scored on held-out ratings and by catalogue coverage."""

import numpy as np

rng = np.random.default_rng(33)
n_users, n_films, rank, penalty = 4000, 1500, 10, 4.0
taste = rng.normal(0, 0.6, (n_users, 6))
genre = rng.normal(0, 0.6, (n_films, 6))
quality = rng.normal(3.4, 0.4, n_films)
popularity = 1 / (np.arange(n_films) + 25.0)
drawn_films = rng.choice(n_films, 320_000, p=popularity / popularity.sum())
pairs = np.unique(rng.integers(n_users, size=drawn_films.size) * n_films + drawn_films)
user, film = np.divmod(pairs, n_films)
opinion = quality[film] + np.sum(taste[user] * genre[film], axis=1) + rng.normal(0, 0.45, len(user))
stars = np.clip(np.round(2 * opinion) / 2, 0.5, 5)
train = rng.random(len(stars)) < 0.85

overall = stars[train].mean()
counts = np.bincount(film[train], minlength=n_films)
baseline = overall + np.bincount(film[train], stars[train] - overall, n_films) / (counts + 10)
residual = stars - baseline[film]


def group_by(keys, n):
    rows = np.flatnonzero(train)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    return np.split(rows, np.searchsorted(keys[rows], np.arange(1, n)))


def refit(groups, other_ids, other_factors):
    factors = np.zeros((len(groups), rank))
    ridge = penalty * np.eye(rank)
    for i, rows in enumerate(groups):
        design = other_factors[other_ids[rows]]
        factors[i] = np.linalg.solve(design.T @ design + ridge, design.T @ residual[rows])
    return factors


by_user, by_film = group_by(user, n_users), group_by(film, n_films)
film_factors = rng.normal(0, 0.1, (n_films, rank))
print(f"baseline RMSE {np.sqrt(np.mean(residual[~train] ** 2)):.5f}")
for sweep in range(1, 10):
    user_factors = refit(by_user, film, film_factors)
    film_factors = refit(by_film, user, user_factors)
    if sweep % 3 == 0:
        fitted = np.einsum("ij,ij->i", user_factors[user[~train]], film_factors[film[~train]])
        print(f"sweep {sweep}: RMSE {np.sqrt(np.mean((residual[~train] - fitted) ** 2)):.5f}")

scores = user_factors @ film_factors.T + baseline
scores[user[train], film[train]] = -np.inf
top = np.argpartition(-scores, 10, axis=1)[:, :10]
true_rating = np.take_along_axis(taste @ genre.T + quality, top, axis=1).clip(0.5, 5)
print(f"true rating of top ten {true_rating.mean():.4f}, coverage {np.unique(top).size / n_films:.4f}")
