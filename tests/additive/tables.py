"""A wide table with a known truth, and rows that are as unlike it as can be."""

import numpy as np
import pandas as pd


def truth(rows):
    """It rises in a and falls in c, with pairs (a, b) and (c, kind). Nothing depends on e."""
    a, b, c, d = (rows[name] for name in "abcd")
    return 2 * a + 4 * a * b - c * np.where(rows["kind"] == "u", 3, 1) + np.sin(5 * d)


def table(count=1500, seed=0, noise=0.2, gaps=0.0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({name: rng.uniform(size=count) for name in "abcde"})
    rows.loc[0, list("abcde")], rows.loc[1, list("abcde")] = 0.0, 1.0
    rows["kind"] = rng.choice(list("uvwx"), count).astype(object)
    rows["y"] = truth(rows) + noise * rng.standard_normal(count)
    for name in ("a", "b", "kind"):
        rows.loc[(rng.uniform(size=count) < gaps) & (rows.index > 1), name] = np.nan
    return rows


def wild_rows(count=400, seed=1):
    """Inputs that are independent, and often missing, unseen or out of range."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({name: rng.uniform(-0.3, 1.3, count) for name in "abcde"})
    rows["kind"] = rng.choice([*"uvwx", "new"], count).astype(object)
    return rows.mask(rng.uniform(size=rows.shape) < 0.2)


def swept(fit, rows, name, values):
    """The predictions as one input takes each of the values, as (values, rows, …)."""
    found = fit.predict(pd.concat([rows.assign(**{name: value}) for value in values]))
    return np.reshape(found, (len(values), len(rows), *np.shape(found)[1:]))


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
