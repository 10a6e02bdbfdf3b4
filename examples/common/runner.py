"""Command lines, caching and output for the experiments."""

import argparse
import warnings
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import Memory, Parallel, delayed

from examples.common.tables import Task


class Experiment:
    """Parses the command line, runs jobs resumably, and writes tables and figures."""

    def __init__(self, description: str, seeds: dict[str, int]) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("tables", nargs="*", default=list(seeds), help=", ".join(seeds))
        parser.add_argument("--seeds", type=int, help=f"default: {seeds}")
        parser.add_argument("--jobs", type=int, default=-1)
        parser.add_argument("--out", type=Path, default=Path("examples/results"))
        parser.add_argument("--smoke", action="store_true", help="a tiny run that proves nothing")
        parser.add_argument("--full", action="store_true", help="images: the published settings")
        self.args = args = parser.parse_args()
        if unknown := set(args.tables) - set(seeds):
            parser.error(f"unknown tables {sorted(unknown)}; choose from {list(seeds)}")
        self.tasks = [
            Task(table, seed, "smoke" if args.smoke else "full" if args.full else "CPU")
            for table in args.tables
            for seed in range(args.seeds or (1 if args.smoke else seeds[table]))
        ]

    def sweep(self, settings: list, *, weak: int, strong: int) -> list[tuple]:
        """Pair each task with each of the settings.

        A smoke run takes only the settings at the positions `weak` and `strong`, but all rows:
        on a few hundred, noise hides what the loss weights do.
        """
        if self.args.smoke:
            tasks = [task._replace(profile="CPU") for task in self.tasks]
            return list(product(tasks, [settings[weak], settings[strong]]))
        return list(product(self.tasks, settings))

    def run(self, function, jobs: list[tuple], *, timed: bool = False, peers: bool = False) -> list:
        """Call `function` on each job's arguments, skipping those done before.

        Timed jobs run one at a time. Delete the folder "cache" after changing the package. The
        results of `peers` from other packages outlast that, in "peer_cache".
        """
        folder = self.args.out / ("peer_cache" if peers else "cache")
        cached = Memory(folder, verbose=0).cache(function)
        parallel = Parallel(1 if timed else self.args.jobs, verbose=1, batch_size=1)
        return parallel(delayed(_quietly)(cached, *job) for job in jobs)

    def report(self, name: str, runs: pd.DataFrame, by: list[str], title: str = "") -> None:
        """Save every run, and print Markdown with the mean ± standard deviation over seeds."""
        runs.to_csv(self.args.out / f"{name}.csv", index=False)
        grouped = runs.drop(columns="seed").groupby(by, sort=False)
        means, spreads = grouped.mean(numeric_only=True), grouped.std(numeric_only=True)
        cells = means.map("{:.3f}".format) + spreads.map(" ± {:.3f}".format)
        if "fit seconds" in cells:
            cells["fit seconds"] = grouped["fit seconds"].median().map("{:.1f}".format)
        cells = cells.replace({"nan ± nan": "–", " ± nan": ""}, regex=True).reset_index()
        lines = [cells.columns, ["---"] * cells.shape[1], *cells.to_numpy()]
        text = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
        text = f"{title}\n\n{text}".strip()
        (self.args.out / f"{name}.md").write_text(text + "\n", encoding="utf-8")
        print(text)

    def save(self, name: str, figure) -> None:
        figure.savefig(self.args.out / f"{name}.png", dpi=110)


def tuned(experiment: Experiment, candidates_for, validate, merit=float, once=("adult",)) -> dict:
    """Return the best candidate per task and method; `once` names tables tuned on seed 0 alone."""

    def tuning_task(task):
        return task._replace(seed=0) if task.table in once else task

    jobs = [
        (task, method, candidate)
        for task in dict.fromkeys(map(tuning_task, experiment.tasks))
        for method, candidates in candidates_for(task.table).items()
        for candidate in candidates[: 1 if task.smoke else None]
        if len(candidates) > 1
    ]
    results = experiment.run(validate, [(candidate, task) for task, _, candidate in jobs])
    ranked = sorted(zip(map(merit, results), jobs, strict=True), key=lambda pair: pair[0])
    best = {(task, method): candidate for _, (task, method, candidate) in ranked}
    return {
        (task, method): best.get((tuning_task(task), method), candidates[0])
        for task in experiment.tasks
        for method, candidates in candidates_for(task.table).items()
    }


def _quietly(function, *args):
    # Tuning grids include settings that collapse or do not converge; the tables show the outcome.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args)
