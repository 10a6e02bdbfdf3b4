"""Training without a table's zeros, against the same with them."""

import numpy as np
import pytest
import torch
from helpers import quick
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from fairorth._data import features
from fairorth._data.reader import fit_reader
from fairorth._data.sample import Given
from fairorth._network.layers import SparseRows
from fairorth._utils.parameters import Settings
from fairorth.baselines import AdversarialTransformer, VariationalFairTransformer


@pytest.mark.parametrize("density", [0, 0.1, 1])
@pytest.mark.parametrize("members", [(), (3,)])
def test_the_product_and_its_gradient_equal_numpys(members, density):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(*members, 9, 20)) * (rng.random((*members, 9, 20)) < density)
    weight = rng.normal(size=(*(members or [1]), 4, 20))
    upstream = rng.normal(size=(len(weight), 9, 4))
    parameter = torch.tensor(weight, requires_grad=True)
    rows = SparseRows(sparse.csr_array(x.reshape(-1, 20)), x.shape)
    product = rows.times(parameter)
    product.backward(torch.tensor(upstream))
    assert_allclose(product.detach(), x @ weight.swapaxes(1, 2), atol=1e-12)
    assert_allclose(parameter.grad, upstream.swapaxes(1, 2) @ x, atol=1e-12)
    assert_allclose(rows.to_dense(), x)


BRIEF = {"sensitive_columns": "sex", "max_epochs": 2, "random_state": 0}


@pytest.mark.parametrize(
    "model",
    [
        quick(max_epochs=2),
        quick(output="mean", hidden_layer_sizes=(), max_epochs=1),
        AdversarialTransformer(**BRIEF),
        VariationalFairTransformer(**BRIEF),
    ],
)
def test_leaving_out_the_zeros_gives_the_same_model(monkeypatch, train, model):
    X, y = train[0].assign(town=np.arange(1500) % 150).astype({"town": "category"}), train[1]
    expected = clone(model).fit_transform(X, y)
    monkeypatch.setattr(features, "_FEW_CELLS", 0)
    assert fit_reader(Given(X, y), Settings.of(quick().get_params()))[1].features.packed
    assert np.isclose(clone(model).fit_transform(X, y), expected, atol=1e-3).mean() > 0.99
