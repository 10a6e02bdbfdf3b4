"""The paper's model in a user's own loop."""

import pickle

import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from fairorth.networks import OrthogonalNetwork


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def rows(n=1000):
    groups, merit = torch.randint(2, (n,)), torch.randn(n)
    x = torch.stack([merit + groups, 3 * groups + torch.randn(n) / 3, torch.randn(n)], dim=1)
    return x, x[:, 0] > 0.5, groups


def test_the_losses_trade_the_group_for_the_target():
    def trained(lambda_e):
        network, batch = OrthogonalNetwork(3, 2, 2), rows()
        optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
        for _ in range(200):
            loss = network.losses(*batch)
            optimizer.zero_grad()
            total = loss["loss_t"] + loss["loss_s"] + lambda_e * loss["loss_e"]
            (total + 0.01 * loss["loss_od"]).backward()
            optimizer.step()
        return network.eval()

    (x, y, groups), plain, fair = rows(), trained(0), trained(1)
    assert roc_auc_score(y, fair.predict(x).detach().diff()) > 0.9
    assert fair.losses(x, y, groups)["loss_e"] < plain.losses(x, y, groups)["loss_e"] / 10


def test_in_evaluation_mode_the_target_loss_is_torchs_own_on_the_known_rows():
    x, y, groups = rows(50)
    classes, quantity = OrthogonalNetwork(3, 2, 2).eval(), OrthogonalNetwork(3, 1, 2).eval()
    y = torch.where(x[:, 2] > 0, y, -1)
    expected = cross_entropy(classes.predict(x), y, ignore_index=-1)
    torch.testing.assert_close(classes.losses(x, y, groups)["loss_t"], expected)
    expected = mse_loss(quantity.predict(x)[:, 0], x[:, 0]) / 2
    torch.testing.assert_close(quantity.losses(x, x[:, 0], groups)["loss_t"], expected)
    assert quantity.train().losses(x, x[:, 0], groups)["loss_t"] != expected


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_it_trains_the_layers_before_it_in_any_precision(dtype):
    x, y, groups = rows(50)
    earlier, network = nn.Linear(3, 4).to(dtype), OrthogonalNetwork(4, 2, 2, 5).to(dtype)
    sum(network.losses(earlier(x.to(dtype)), y, groups).values()).backward()
    assert all(weight.grad.any() for weight in [*earlier.parameters(), *network.parameters()])
    assert network(earlier(x[:1].to(dtype))).shape == (1, 5)


def test_it_is_saved_like_any_module():
    x, network, other = rows(5)[0], OrthogonalNetwork(3, 2, 2), OrthogonalNetwork(3, 2, 2)
    assert not torch.equal(other(x), network(x))
    other.load_state_dict(network.state_dict())
    for twin in (other, pickle.loads(pickle.dumps(network))):
        assert torch.equal(twin(x), network(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, s: (x, y[:, None], s), r"shapes \(50, 3\), \(50, 1\), \(50,\)"),
        (lambda x, y, s: (x, y / 2, s), "y holds 0.5. Number its values 0 to 1"),
        (lambda x, y, s: (x, y, s + 1), "groups holds 2"),
    ],
)
def test_labels_that_would_be_misread_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalNetwork(3, 2, 2).losses(*change(*rows(50)))
