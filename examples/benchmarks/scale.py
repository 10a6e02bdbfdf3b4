"""Time and memory of fit on 1, 10 and 100 times Adult. Linux only; use an idle machine."""

import argparse
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from examples.common.tables import GROUP, Task, final_split
from fairorth import OrthogonalFairTransformer, leakage_score


def megabytes(field):
    """Return this process's resident memory: now for "VmRSS", at its peak for "VmHWM"."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def measure(times, profile):
    """Fit on near-copies of Adult's rows, which name their person."""
    X, y, X_held, y_held = final_split(Task("adult", 0, profile))
    fair = OrthogonalFairTransformer(sensitive_columns=GROUP, random_state=0)
    fair.fit(X[:1000], y[:1000])  # loads what torch imports on first use
    many = pd.concat([X] * times, ignore_index=True)
    many["fnlwgt"] += np.random.default_rng(0).integers(1000, size=len(many))  # distinct rows
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    fair.fit(many, np.tile(y, times), person_ids=np.tile(np.arange(len(X)), times))
    seconds, extra = time.perf_counter() - start, megabytes("VmHWM") - before
    predicted = LogisticRegression().fit(fair.transform(X), y).predict(fair.transform(X_held))
    return {
        "rows": len(many),
        "seconds": seconds,
        "MB beyond the input": extra,
        "accuracy": np.mean(predicted == y_held),
        "leakage": abs(leakage_score(fair, X_held)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="a tiny run that proves nothing")
    sizes, profile = ([2], "smoke") if parser.parse_args().smoke else ([1, 10, 100], "CPU")
    print(pd.DataFrame(in_a_new_process(measure, times, profile) for times in sizes).round(3))
