"""The default network's training steps, through skorch and in a bare torch loop."""

from dataclasses import replace

import torch

from fairorth._data.reader import fit_reader
from fairorth._data.sample import Given
from fairorth._model.cross_fitting import even_folds, n_folds
from fairorth._network import defaults
from fairorth._network.batches import Batches
from fairorth._network.training import orthogonal_setup, train_network, training_set
from fairorth._utils.parameters import Settings
from fairorth._utils.threads import one_thread


def loops(transformer, X, y):
    """Return two calls that take the same steps on the same batches."""
    settings = Settings.of(transformer.get_params() | {"learning_rate": "constant"})
    _, sample = fit_reader(Given(X, y), settings)
    setup = orthogonal_setup(sample, settings, 0, even_folds, n_folds(sample))
    run = defaults.training(settings, sample, setup.n_members, setup.deep, setup.seed)

    settings = replace(settings, max_epochs=run.max_epochs)

    @one_thread()
    def bare():
        generator = torch.Generator().manual_seed(0)
        model = setup.build(generator)
        decay, betas = run.alpha / setup.n_members, (run.momentum, 0.999)
        adam = torch.optim.Adam(
            model.parameters(), run.learning_rate_init, betas, weight_decay=decay, fused=True
        )
        batches = Batches(training_set(sample, settings, setup, run), run.batch_size, generator)
        for epoch in range(run.max_epochs):
            for step, (batch, _) in enumerate(batches, start=epoch * batches.n_batches + 1):
                adam.zero_grad()
                terms = model.mean_losses(**batch, generator=generator)
                done = step / (run.max_epochs * batches.n_batches)
                model.objective(terms, epoch + 1, done)[0].backward()
                adam.step()
        return model.freeze()

    return one_thread()(lambda: train_network(sample, settings, setup)[0]), bare
