"""The default network's training steps, through skorch and in a bare torch loop."""

import torch

from fairorth._estimator import defaults
from fairorth._estimator.fitting import plan_orthogonal
from fairorth._estimator.learning import train_network, training_rows
from fairorth._input.training_data import read_training_data
from fairorth._network.batches import Batches
from fairorth._threads import one_thread


def loops(transformer, X, y):
    """Return two calls that take the same steps on the same batches."""
    params = transformer.get_params() | {"learning_rate": "constant"}
    data = read_training_data(X, y, None, params)
    plan = plan_orthogonal(data, params, 0)
    run = defaults.training(params, data, plan)

    @one_thread()
    def bare():
        generator = torch.Generator().manual_seed(0)
        model = plan.build(generator)
        decay, betas = run.alpha / plan.n_members, (run.momentum, 0.999)
        adam = torch.optim.Adam(
            model.parameters(), run.learning_rate_init, betas, weight_decay=decay, fused=True
        )
        batches = Batches(training_rows(data, plan, run), run.batch_size, generator)
        for epoch in range(run.max_epochs):
            for step, (batch, _) in enumerate(batches, start=epoch * batches.n_batches + 1):
                adam.zero_grad()
                terms = model.mean_losses(**batch, generator=generator)
                done = step / (run.max_epochs * batches.n_batches)
                model.objective(terms, epoch + 1, done)[0].backward()
                adam.step()
        return model.freeze()

    return one_thread()(lambda: train_network(data, params, plan)[0]), bare
