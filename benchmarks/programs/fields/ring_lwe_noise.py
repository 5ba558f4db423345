"""Measure the decryption noise of a toy ring-LWE scheme as its ciphertexts are compressed."""

import numpy as np

rng = np.random.default_rng(12289)
N, Q, MESSAGES = 512, 12289, 1000
psi = next(g for g in range(2, Q) if pow(g, N, Q) == Q - 1)
powers = np.array([pow(psi, i, Q) for i in range(2 * N)])
reverse = np.zeros(N, dtype=int)
for bit in range(9):
    reverse |= ((np.arange(N) >> bit) & 1) << (8 - bit)


def butterflies(a, sign):
    a = a[..., reverse]
    half = 1
    while half < N:
        blocks = a.reshape(-1, 2, half)
        even = blocks[:, 0]
        odd = blocks[:, 1] * powers[sign * np.arange(half) * (N // half)] % Q
        a = (np.stack([even + odd, even - odd], axis=1) % Q).reshape(a.shape)
        half *= 2
    return a


def ntt(a):
    return butterflies(a * powers[:N] % Q, 1)


def intt(a):
    return butterflies(a, -1) * powers[-np.arange(N)] * pow(N, -1, Q) % Q


def small(*shape):
    return rng.binomial(16, 0.5, shape) - 8


def compress(a, bits):
    code = (((a << bits) + Q // 2) // Q) & ((1 << bits) - 1)
    return (code * Q + (1 << (bits - 1))) >> bits


public_a = rng.integers(0, Q, N)
secret = ntt(small(N))
public_b = (public_a * secret + ntt(small(N))) % Q
plain = rng.integers(0, 256, (MESSAGES, N // 8), dtype=np.uint8)
encoded = np.unpackbits(plain, axis=1).astype(np.int64) * (Q // 2)
r = ntt(small(MESSAGES, N))
u = (intt(public_a * r % Q) + small(MESSAGES, N)) % Q
v = (intt(public_b * r % Q) + small(MESSAGES, N) + encoded) % Q

for u_bits, v_bits in [(12, 6), (10, 4), (9, 3), (8, 3), (7, 3)]:
    noisy = (compress(v, v_bits) - intt(ntt(compress(u, u_bits)) * secret % Q)) % Q
    decoded = np.packbits(np.abs(noisy - Q // 2) < Q // 4, axis=1)
    error = (noisy - encoded + Q // 2) % Q - Q // 2
    wrong = np.count_nonzero(np.unpackbits(decoded ^ plain))
    print(f"{u_bits}+{v_bits} bits: noise {error.std():.2f}, worst {np.abs(error).max()}, wrong bits {wrong}")
