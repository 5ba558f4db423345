"""Build an inverted index over a synthetic topical corpus and evaluate BM25 ranking on known-item queries."""

import numpy as np

rng = np.random.default_rng(88)
n_docs, n_terms, n_topics, n_queries, depth = 40_000, 30_000, 80, 1500, 20
lengths = np.clip(rng.lognormal(4.2, 0.5, n_docs), 15, 500).astype(int)
topic = rng.integers(n_topics, size=n_docs)
token_doc = np.repeat(np.arange(n_docs), lengths)
zipf = np.cumsum(1 / np.arange(1, n_terms + 1))
tokens = np.searchsorted(zipf / zipf[-1], rng.random(token_doc.size))
jargon = rng.integers(500, n_terms, (n_topics, 250))
topical = rng.random(tokens.size) < 0.3
tokens[topical] = jargon[topic[token_doc[topical]], rng.geometric(0.02, topical.sum()) % 250]

keys, frequency = np.unique(tokens * n_docs + token_doc, return_counts=True)
posting_term, posting_doc = keys // n_docs, keys % n_docs
doc_frequency = np.bincount(posting_term, minlength=n_terms)
offsets = np.concatenate([[0], np.cumsum(doc_frequency)])
idf = np.log1p((n_docs - doc_frequency + 0.5) / (doc_frequency + 0.5))
stop_word = doc_frequency > 0.3 * n_docs
ends = np.cumsum(lengths)
wanted = rng.choice(n_docs, n_queries, replace=False)
queries = [np.unique(rng.choice(tokens[ends[d] - lengths[d] : ends[d]], 4)) for d in wanted]
discount = 1 / np.log2(np.arange(depth) + 2)


def evaluate(k1, b):
    norm = k1 * (1 - b + b * lengths / lengths.mean())
    impact = idf[posting_term] * frequency * (k1 + 1) / (frequency + norm[posting_doc])
    impact = np.rint(100 * impact).astype(np.int32)
    results = np.zeros((n_queries, 3))
    for q, (terms, target) in enumerate(zip(queries, wanted)):
        scores = np.zeros(n_docs, dtype=np.int32)
        for term in terms[~stop_word[terms]]:
            span = slice(offsets[term], offsets[term + 1])
            scores[posting_doc[span]] += impact[span]
        candidates = np.flatnonzero(scores)
        ranking = candidates[np.argsort(-scores[candidates], kind="stable")[:depth]]
        position = np.flatnonzero(ranking == target)
        if position.size:
            results[q, :2] = 1 / (position[0] + 1), 1
        results[q, 2] = discount[: ranking.size] @ (topic[ranking] == topic[target]) / discount.sum()
    return results.mean(axis=0)


print(f"{keys.size} postings, {stop_word.sum()} stop words")
for k1, b in ((0.9, 0.4), (1.2, 0.75), (2.0, 1.0)):
    mrr, recall, ndcg = evaluate(k1, b)
    print(f"k1={k1} b={b}: MRR {mrr:.4f}, recall@{depth} {recall:.4f}, topical nDCG {ndcg:.4f}")
