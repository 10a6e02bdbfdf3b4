"""Draw the worked example of docs/method.md: python examples/method_figure.py FILE."""

import sys

import matplotlib.pyplot as plt
import numpy as np

P = np.array([0.90, 0.85, 0.80, 0.70, 0.65, 0.30, 0.75, 0.60, 0.55, 0.45, 0.35, 0.20])
Q = np.array([0.1, 0.2, 0.4, 0.1, 0.2, 0.7, 0.7, 0.9, 0.7, 0.4, 0.9, 0.7])
IN_B = np.arange(12) >= 6


def draw(ax, title, multiplier, cutoff):
    approved = P + multiplier * (Q - 0.5) > cutoff
    ends = np.array([0, 1])
    line = cutoff - multiplier * (ends - 0.5)
    ax.fill_between(ends, line, 1, color="0.92")
    ax.plot(ends, line, color="0.3")
    ax.text(0.98, 0.97, "approved", ha="right", va="top", color="0.3")
    ax.scatter(Q[~IN_B], P[~IN_B], marker="o", s=60, label="group A", zorder=3)
    ax.scatter(Q[IN_B], P[IN_B], marker="s", s=60, label="group B", zorder=3)
    for number, point in enumerate(zip(Q, P, strict=True), start=1):
        ax.annotate(str(number), point, xytext=(7, -3), textcoords="offset points")
    counts = f"{approved[~IN_B].sum()} of A, {approved[IN_B].sum()} of B"
    ax.set(title=f"{title}: {counts}", xlim=(0, 1), ylim=(0.1, 1))
    ax.set_xlabel("q, the estimated chance of being in B")


if __name__ == "__main__":
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    draw(left, "Before", multiplier=0, cutoff=0.625)
    draw(right, "Balanced", multiplier=0.3, cutoff=0.595)
    left.set_ylabel("p, the estimated chance of repaying")
    left.legend(loc="lower left")
    figure.savefig(sys.argv[1], dpi=110)
