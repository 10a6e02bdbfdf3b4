"""The public names and signatures are a promise, so every change to them must be deliberate."""

import importlib
import inspect
import pkgutil
import sys
from pathlib import Path

import pytest

import fairorth
from fairorth import datasets, plotting

RECORD = Path(__file__).with_name("public_api.txt")


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def own_members(kind):
    for owner in (base for base in kind.__mro__ if base.__module__.startswith("fairorth")):
        names = [*vars(owner), *vars(owner).get("__annotations__", ())]
        yield from (n for n in names if not n.startswith("_") and not n.endswith("_request"))


def public_objects():
    modules = [m.name for m in pkgutil.iter_modules(fairorth.__path__) if m.name[0] != "_"]
    for module in map(importlib.import_module, ["fairorth", *(f"fairorth.{m}" for m in modules)]):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def describe():
    for name, value in public_objects():
        is_exception = inspect.isclass(value) and issubclass(value, Exception)
        is_result = hasattr(value, "__dataclass_fields__") and inspect.isclass(value)
        yield name + (
            signature(value) if callable(value) and not (is_exception or is_result) else ""
        )
        for member in sorted(set(own_members(value))) if inspect.isclass(value) else ():
            method = getattr(value, member, None)
            yield f"{name}.{member}{signature(method) if callable(method) else ''}"


def test_the_public_interface_is_the_recorded_one():
    assert list(describe()) == RECORD.read_text().splitlines()


def test_every_public_function_and_class_has_an_example():
    documented = {name: value.__doc__ or "" for name, value in public_objects() if callable(value)}
    assert [name for name, text in documented.items() if ">>>" not in text] == []


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("matplotlib.pyplot", "plot", lambda _: plotting.TradeoffDisplay([0.1], [0.8]).plot()),
        ("PIL.Image", "images", datasets.load_utkface),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(
    module, extra, call, monkeypatch, tmp_path
):
    (tmp_path / "30_1_2_01.jpg.chip.jpg").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        call(tmp_path)


def test_the_fitted_attributes_are_the_promised_ones(fitted):
    assert {name for name in dir(fitted) if name.endswith("_") and name[0] != "_"} == {
        *("column_types_", "target_type_", "groups_", "sensitive_bins_", "history_"),
        *(
            "encoder_",
            "n_cells_",
            "quality_",
            "leakage_",
            "n_components_",
            "n_features_in_",
            "feature_names_in_",
        ),
    }
