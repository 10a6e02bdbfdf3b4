"""The paper's model with the interface of an ordinary torch module."""

import torch
from torch import Tensor, nn

from fairorth._network.batches import Labels
from fairorth._network.learner import Architecture, posterior
from fairorth._network.orthogonal import OrthogonalModel
from fairorth._utils.parameters import COUNT, Settings, check


class OrthogonalNetwork(nn.Module):
    """The model of Sarhan et al., for a training loop of your own.

    It runs the layers and the losses that :class:`~fairorth.OrthogonalFairTransformer` trains
    with, but nothing balances its code z_T, so measure what that leaks. Its initial weights and its
    noise come from torch's global generator.

    Parameters
    ----------
    n_features : int
        Size of a row of the input.
    n_classes : int
        Number of classes of the target, or 1 for a quantity, which is best standardised.
    n_groups : int
        Number of protected groups.
    n_components : int, default=2
        Size of z_T and of z_S.
    hidden_layer_sizes, predictor_layer_sizes, discriminator_layer_sizes : tuple of int
        As for :class:`~fairorth.OrthogonalFairTransformer`.

    Examples
    --------
    >>> import torch
    >>> x, y, groups = torch.randn(32, 10), torch.randint(3, (32,)), torch.randint(2, (32,))
    >>> network = OrthogonalNetwork(n_features=10, n_classes=3, n_groups=2)
    >>> optimizer = torch.optim.Adam(network.parameters())
    >>> loss = network.losses(x, y, groups)
    >>> (loss["loss_t"] + loss["loss_s"] + loss["loss_e"] + 0.01 * loss["loss_od"]).backward()
    >>> optimizer.step()
    >>> network(x).shape, network.predict(x).shape
    (torch.Size([32, 2]), torch.Size([32, 3]))
    """

    __module__ = "fairorth.networks"  # the path that saved models refer to

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        n_groups: int,
        n_components: int = 2,
        *,
        hidden_layer_sizes: tuple[int, ...] = (64,),
        predictor_layer_sizes: tuple[int, ...] = (),
        discriminator_layer_sizes: tuple[int, ...] = (32,),
    ) -> None:
        super().__init__()
        sizes = {"n_features": n_features, "n_classes": n_classes, "n_groups": n_groups}
        check(
            sizes | {"n_components": n_components}, dict.fromkeys([*sizes, "n_components"], COUNT)
        )
        shape = Architecture(
            n_members=1,
            n_features=n_features,
            n_components=n_components,
            target_sizes=(n_classes,),
            group_sizes=(n_groups,),
            hidden_layer_sizes=hidden_layer_sizes,
            predictor_layer_sizes=predictor_layer_sizes,
            discriminator_layer_sizes=discriminator_layer_sizes,
        )
        self.model = OrthogonalModel(shape, Settings(), torch.default_generator)

    def forward(self, x: Tensor) -> Tensor:
        """Map (rows, n_features) to the mean of z_T, as (rows, n_components)."""
        return posterior(self.model.target_branch(self.model.trunk(x)))[0].squeeze(0)

    def predict(self, x: Tensor) -> Tensor:
        """Map (rows, n_features) to the logits of y, or to the quantity, as (rows, n_classes)."""
        return self.model.target_discriminator(self(x)).squeeze(0)

    def losses(self, x: Tensor, y: Tensor, groups: Tensor) -> dict[str, Tensor]:
        """Return the terms of the paper's objective. In training mode, the codes are sampled.

        Parameters
        ----------
        x : tensor of shape (rows, n_features)
            The input, or the output of earlier layers, which every term but "loss_s" trains too.
        y : tensor of shape (rows,)
            Classes numbered from 0, with -1 where unknown; or a quantity, with NaN where unknown.
        groups : tensor of shape (rows,)
            Groups numbered from 0, with -1 where unknown.

        Returns
        -------
        dict of scalar tensors
            The means over the batch. "loss_t" is the loss of predicting y from z_T, and "loss_s"
            that of predicting the group from z_S. "loss_e" is the :func:`entropy_loss` of the
            guess of the group from z_T, and "loss_od" the sum of both codes' :func:`gaussian_kl`.
        """
        shape = self.model.shape
        if not x.shape[:-1] == y.shape == groups.shape == (len(x),):
            found = ", ".join(str(tuple(tensor.shape)) for tensor in (x, y, groups))
            raise ValueError(f"x, y and groups have shapes {found}. Pass a matrix and two vectors.")
        y = y.to(x.dtype) if shape.n_outputs == 1 else _numbered(y, shape.n_outputs, "y")
        labels = Labels([y], [_numbered(groups, shape.n_groups, "groups")], x.new_ones(len(x)))
        noise = x.new_empty(2, 1, len(x), shape.n_components).normal_()
        return self.model(x, labels, noise * self.training)


def _numbered(labels: Tensor, size: int, name: str) -> Tensor:
    codes = labels.long()
    wrong = labels[(codes != labels) | (codes < -1) | (codes >= size)]
    if len(wrong):
        raise ValueError(f"{name} holds {wrong[0].item():g}. Number its values 0 to {size - 1}.")
    return codes
