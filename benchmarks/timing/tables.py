"""Simulated tables of many rows or many columns, with their models."""

import numpy as np

CLAIMS = """fit y ~ a(age) + p(power) + v(car_age) + factor(region) + log(exposure) loss poisson
p increasing; v decreasing"""
CLAIMS_IN_R = "y ~ s(age) + s(power) + s(car_age) + region + offset(log(exposure))"
CURVES = (lambda x: x, np.sqrt, lambda x: x**3, lambda x: np.tanh(10 * x - 5) / 2, np.zeros_like)


def claims(rows, seed):
    """One policy in twenty has a claim, and drivers of 18 have 2.6 times as many as those of 40."""
    rng = np.random.default_rng(seed)
    table = {
        "age": np.minimum(18 + rng.gamma(3, 9, rows).round(), 90),
        "power": rng.lognormal(4.4, 0.35, rows).round(),
        "car_age": rng.exponential(7, rows).round(1),
        "region": rng.choice(np.arange(12.0), rows, p=np.arange(1, 13) / 78),
        "exposure": rng.uniform(0.05, 1, rows),
    }
    age = table["age"]
    truth = np.log1p(1.6 * np.exp((18 - age) / 3)) + np.maximum(age - 70, 0) / 100
    truth += 0.4 * np.log(table["power"]) + 0.3 * np.exp(-table["car_age"] / 8)
    truth += rng.normal(0, 0.2, 12)[table["region"].astype(int)]
    truth += np.log(0.05 / np.mean(np.exp(truth) * table["exposure"]))
    return table | {"y": rng.poisson(np.exp(truth) * table["exposure"]) * 1.0, "truth": truth}


def rising(rows, count, seed=0, is_binary=False):
    """A sum of rising curves, every fifth of them flat."""
    rng = np.random.default_rng(seed)
    table = {f"x{j}": rng.uniform(size=rows) for j in range(count)}
    total = sum(CURVES[j % 5](x) for j, x in enumerate(table.values())) - 0.283 * count
    noisy = total + (rng.logistic if is_binary else rng.normal)(size=rows)
    return table | {"y": (noisy > 0) * 1.0 if is_binary else noisy}


def written_out(count):
    total = " + ".join(f"f{j}(x{j})" for j in range(count))
    return "\n".join([f"fit y ~ {total}", *(f"f{j} increasing" for j in range(count))])
