"""Turn a state of format 1, whose model was one flat record, into format 2."""

from fairorth._saving.format_1.reading import State, upgrade_reader, upgrade_stream
from fairorth._saving.format_1.scoring import upgrade_network
from fairorth._saving.schema import require_keys

_PROVENANCE = ("seed", "n_rows", "sketch", "history", "constraint", "pos_label", "support")
_PARTS = ("reader", "network", "output", "codebook", "cell_predictions")


def upgrade(state: State) -> State:
    steps = {"_model": _model, "_stream": upgrade_stream}
    return state | {name: step(state[name]) for name, step in steps.items() if name in state}


def _model(saved: State) -> State:
    require_keys(saved, "_model", *_PARTS, *_PROVENANCE)
    output = {"kind": "code", "sampled": saved["output"] == "sample", "fresh": False}
    if cells := saved["codebook"]:
        output = {"kind": "format_1_cells", "predictions": saved["cell_predictions"]} | cells
    return {
        "reader": upgrade_reader(saved["reader"]),
        "scoring": {"kind": "network"} | upgrade_network(saved["network"]),
        "output": output,
        "provenance": {key: saved[key] for key in _PROVENANCE} | {"persons": None},
    }
