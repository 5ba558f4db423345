"""Influence, cores, clustering and communities in a synthetic friendship network held as an edge list."""

import numpy as np

rng = np.random.default_rng(150)
n, groups, ties = 30_000, 60, 260_000
size = n // groups
sociability = rng.pareto(2.5, n) + 1
a = rng.choice(n, ties, p=sociability / sociability.sum())
b = np.where(rng.random(ties) < 0.75, a // size * size + rng.integers(0, size, ties), rng.permutation(a))
keys = np.unique(np.concatenate([a * n + b, b * n + a])[np.tile(a != b, 2)])
src, dst = np.divmod(keys, n)
degree = np.bincount(src, minlength=n)
offsets = np.concatenate([[0], np.cumsum(degree)])

rank = np.full(n, 1 / n)
for _ in range(60):
    share = rank / np.maximum(degree, 1)
    rank = 0.85 * np.bincount(dst, weights=share[src], minlength=n)
    rank += (1 - rank.sum()) / n

core = np.zeros(n, dtype=int)
alive, remaining, k = np.ones(n, dtype=bool), degree.copy(), 0
while alive.any():
    leaving = alive & (remaining <= k)
    if not leaving.any():
        k += 1
        continue
    core[leaving] = k
    alive &= ~leaving
    remaining -= np.bincount(dst[leaving[src]], minlength=n)

clustering = []
for person in rng.choice(np.flatnonzero(degree > 1), 3000, replace=False):
    friends = dst[offsets[person] : offsets[person + 1]]
    second = np.concatenate([dst[offsets[f] : offsets[f + 1]] for f in friends])
    clustering.append(np.isin(second, friends).sum() / (len(friends) * (len(friends) - 1)))

# Label propagation: each round, most people adopt the commonest label among their friends.
label = np.arange(n)
for _ in range(18):
    pairs, votes = np.unique(src * n + label[dst], return_counts=True)
    who, choice = np.divmod(pairs, n)
    order = np.lexsort((rng.integers(0, 1000, len(votes)), votes, who))
    winners = order[np.append(np.diff(who[order]) > 0, True)]
    winners = winners[rng.random(len(winners)) < 0.8]
    label[who[winners]] = choice[winners]

volume = np.bincount(label, weights=degree) / len(src)
modularity = np.mean(label[src] == label[dst]) - np.sum(volume**2)
print(f"friendships {len(src) // 2}, PageRank held by the top 1%: {np.sort(rank)[-n // 100 :].sum():.5f}")
print(f"deepest core {core.max()}, mean core {core.mean():.4f}, clustering {np.mean(clustering):.6f}")
print(f"communities {len(np.unique(label))}, modularity {modularity:.5f}")
