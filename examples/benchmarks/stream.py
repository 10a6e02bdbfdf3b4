"""partial_fit on a Parquet file several times larger than a memory cap, against fit. Linux only."""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from examples.benchmarks.scale import in_a_new_process, megabytes
from examples.common.tables import GROUP
from fairorth import OrthogonalFairTransformer, leakage_score

CAP = 1_000_000_000  # bytes that the streaming process may allocate


def rows(n, seed):
    """Return 100 numbers, some shifted by the group, and an outcome that is not linear in them."""
    rng = np.random.default_rng(seed)
    group, X = rng.random(n) < 0.3, rng.normal(size=(n, 100))
    X[:, :10] += 0.6 * group[:, None]
    logit = X[:, 7:30].sum(axis=1) / 3 + X[:, 30] * X[:, 31] + np.abs(X[:, 32]) - 1
    table = pd.DataFrame(X).add_prefix("x")
    return table.assign(**{GROUP: group, "y": rng.random(n) < expit(2 * logit)})


def learn(path, streaming, chunk):
    fair = OrthogonalFairTransformer(sensitive_columns=GROUP, random_state=0)
    start = time.perf_counter()
    if streaming:
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        file = pq.ParquetFile(path)
        for index in range(file.num_row_groups):
            X = file.read_row_group(index, use_threads=False).to_pandas(use_threads=False)
            fair.partial_fit(X.drop(columns="y"), X["y"])
    else:
        X = pd.read_parquet(path)
        fair.fit(X, X.pop("y"))
    print(fair.n_cells_, "cells")  # the first use finishes a stream
    seconds, peak = time.perf_counter() - start, megabytes("VmHWM")
    X, X_test = rows(chunk, seed=10**6), rows(2 * chunk, seed=10**6 + 1)
    model = LogisticRegression().fit(fair.transform(X), X["y"])
    return {
        "method": "partial_fit" if streaming else "fit",
        "seconds": seconds,
        "peak MB": peak,
        "accuracy": model.score(fair.transform(X_test), X_test["y"]),
        "leakage": abs(leakage_score(fair, X_test)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="a tiny run that proves nothing")
    n_chunks, chunk = (2, 300) if parser.parse_args().smoke else (160, 25_000)
    # Under a cap, address space that is only reserved, for threads or by Arrow, counts as well.
    os.environ |= {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        schema = pa.Schema.from_pandas(rows(1, 0), preserve_index=False)
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for seed in range(n_chunks):
                writer.write_table(pa.Table.from_pandas(rows(chunk, seed), schema))
        size = path.stat().st_size
        print(f"{n_chunks * chunk:,} rows in {size / 1e9:.1f} GB, under a cap of {CAP / 1e9:g} GB")
        print(pd.DataFrame(in_a_new_process(learn, path, s, chunk) for s in (True, False)).round(4))
