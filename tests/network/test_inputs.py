"""Tensors, and mappings of arrays such as a tokenizer's output."""

import pickle
from collections import UserDict

import numpy as np
import pytest
import sklearn
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skorch.helper import SliceDict
from torch import nn

from fairorth import (
    FairDecisionClassifier,
    FairScoreTransformer,
    OrthogonalFairTransformer,
    audit,
    audit_predictions,
    certify,
    leakage_score,
    measure_leakage,
)
from fairorth._data.packing import Packing
from fairorth.baselines import AdversarialTransformer

pytestmark = pytest.mark.filterwarnings("ignore:Too small", "ignore::fairorth.CollapseWarning")
PAD = 1  # not 0, as in RoBERTa


def hide(**params):
    return OrthogonalFairTransformer(**{"max_epochs": 2, "random_state": 0} | params)


def numbers(dtype, seed):
    """Return X, y, the groups and weights, as tensors with gradients and as the same in NumPy."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(800, 3))
    parts = X, X[:, 0] > 0, X[:, 0] + 2 * rng.normal(size=800) > 0, rng.uniform(1, 2, 800)
    tensors = [torch.tensor(part).to(dtype).requires_grad_() for part in parts]
    wide = torch.promote_types(dtype, torch.float32) if dtype.itemsize > 1 else torch.float32
    return tensors, [tensor.detach().to(wide).numpy() for tensor in tensors]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half, torch.double, torch.float8_e5m2])
def test_tensors_are_read_like_arrays(dtype):
    outputs = [
        hide(output="mean", discriminator="learned").fit_transform(
            X, y, sensitive_features=s, sample_weight=weights
        )
        for X, y, s, weights in numbers(dtype, 0)
    ]
    assert outputs[0].std() > 0
    assert_array_equal(*outputs)


@pytest.mark.filterwarnings("ignore::fairorth.FairnessWarning")
def test_every_entry_point_takes_tensors():
    def results(train, fresh):
        (X, y, s, weights), (X_new, y_new, s_new, _) = train, fresh
        weights = weights * (X[:, 2] < 2)  # rows without weight are taken out
        model = hide().fit(X, y, sensitive_features=s, sample_weight=weights)
        score = FairScoreTransformer(LogisticRegression(), random_state=0)
        decision = FairDecisionClassifier(
            score, min_ratio=0.3, selection_rate=0.5, pos_label=1, random_state=0
        )
        told = {"sensitive_features": s_new}
        return [
            model.transform(list(X_new)),
            model.transform_sensitive(X_new),
            hide().partial_fit(X, y, sensitive_features=s).transform(X_new),
            decision.fit(X, y, sensitive_features=s).predict(X_new),
            certify(model, X_new, **told).bound,
            leakage_score(model, X_new, y_new, **told),
            measure_leakage(X_new, probes=["linear"], random_state=0, **told).leakage,
            str(audit(decision, X_new, y_new, random_state=0, **told)),
            str(audit_predictions(y, y=y_new, **told)),
        ]

    both = map(results, numbers(torch.bfloat16, 0), numbers(torch.bfloat16, 1))
    for found, expected in zip(*both, strict=True):
        assert_array_equal(found, expected)


def texts(n, seed, longest=12):
    """Return lists of word ids. Low ones tell y, which goes with the group, and high ones that."""
    rng = np.random.default_rng(seed)
    s = rng.integers(2, size=n)
    y = (rng.random(n) < 0.35 + 0.3 * s).astype(int)
    words = [
        [
            rng.integers(5) + 2 + 5 * label,
            *rng.integers(12, 22, size=rng.integers(3, longest)) + 10 * group,
        ]
        for label, group in zip(y, s, strict=True)
    ]
    return words, y, s


def tokenize(words, length=None):
    ids = np.full((len(words), length or max(map(len, words))), PAD)
    for row, own in zip(ids, words, strict=True):
        row[: len(own)] = own
    return {"input_ids": torch.tensor(ids), "attention_mask": torch.tensor(ids != PAD).long()}


class Pooled(nn.Module):
    def __init__(self, masks=True):
        super().__init__()
        self.masks, self.words = masks, nn.Embedding.from_pretrained(torch.eye(32), freeze=False)

    def forward(self, *, attention_mask, input_ids):
        assert ((input_ids == PAD) == (attention_mask == 0)).all()
        return (self.words(input_ids) * attention_mask[..., None] ** self.masks).sum(1)


WORDS, Y, S = texts(2000, seed=0)
NEW_WORDS, NEW_Y, NEW_S = texts(2000, seed=1, longest=14)


@pytest.fixture(scope="module")
def reader():
    model = make_pipeline(hide(encoder=Pooled(), max_epochs=5), LogisticRegression())
    return model.fit(tokenize(WORDS), Y, orthogonalfairtransformer__sensitive_features=S)


def test_a_model_of_tokens_is_useful_and_fair_on_longer_texts(reader):
    X, told = tokenize(NEW_WORDS), {"sensitive_features": NEW_S}
    chosen = reader.predict(X)
    assert np.mean(chosen == NEW_Y) > 0.75  # parity allows 0.85
    assert abs(chosen[NEW_S == 0].mean() - chosen[NEW_S == 1].mean()) < 0.15  # y has 0.3
    assert 0 <= -leakage_score(reader, X, **told) < certify(reader, X, **told).bound < 0.3
    assert "confidence" in str(audit(reader, X, NEW_Y, **told))


def test_the_tuned_module_is_returned_and_saved(reader):
    assert not torch.equal(reader[0].encoder_.words.weight, reader[0].encoder.words.weight)
    X, loaded = tokenize(NEW_WORDS), pickle.loads(pickle.dumps(reader))
    assert torch.equal(loaded[0].encoder_(**X), reader[0].encoder_(**X))
    assert_array_equal(loaded.predict_proba(X), reader.predict_proba(X))


def test_training_rows_are_recognised_under_other_padding(reader):
    with pytest.raises(ValueError, match="fitted on"):
        certify(reader, tokenize(WORDS[:500], length=20), sensitive_features=S[:500])


def test_neither_padding_nor_the_container_changes_a_row_or_its_noise():
    model = hide(encoder=Pooled().requires_grad_(False), output="sample")
    model.fit(tokenize(WORDS[:600]), Y[:600], sensitive_features=S[:600])
    X = tokenize(NEW_WORDS[:20])
    expected = model.transform(X)
    lists = UserDict({name: X[name].tolist() for name in reversed(X)})
    for same in (SliceDict(**X), lists, tokenize(NEW_WORDS[:20], length=40)):
        assert_allclose(model.transform(same), expected, atol=1e-4)
    alone = [model.transform(tokenize([text]))[0] for text in NEW_WORDS[:20]]
    assert_allclose(alone, expected, atol=1e-4)


@pytest.mark.parametrize("raw", [False, True], ids=["SliceDict", "a tokenizer in the pipeline"])
def test_a_search_cuts_texts_into_folds(raw):
    words = [" ".join(map(str, text)) for text in WORDS[:600]]
    split = FunctionTransformer(lambda X: tokenize([list(map(int, text.split())) for text in X]))
    model = make_pipeline(*[split] * raw, hide(encoder=Pooled(), n_cells=3), LogisticRegression())
    grid = {"orthogonalfairtransformer__leakage_budget": [0.0, 1.0]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, grid, scoring=leakage_score, cv=2, error_score="raise")
        X = words if raw else SliceDict(**tokenize(WORDS[:600]))
        search.fit(X, Y[:600], sensitive_features=S[:600])
    assert search.best_index_ == 0
    fresh = [" ".join(map(str, text)) for text in NEW_WORDS] if raw else tokenize(NEW_WORDS)
    assert certify(search, fresh, sensitive_features=NEW_S).bound < 0.5


@pytest.mark.parametrize("kind", [OrthogonalFairTransformer, AdversarialTransformer])
def test_each_array_reaches_the_module_as_it_was_given(kind):
    class Recorder(nn.Module):
        def forward(self, **arrays):
            seen.append(arrays)
            return arrays["pixels"]

    rng, seen = np.random.default_rng(0), []
    X = {
        "ids": 15_999_000 + np.arange(200),
        "pixels": torch.tensor(rng.normal(size=(200, 2, 3))).bfloat16().requires_grad_(),
        "flags": rng.random((200, 2)) < 0.5,
    }
    model = kind(encoder=Recorder(), max_epochs=1, random_state=0)
    model.fit(X, Y[:200], sensitive_features=S[:200], sample_weight=np.arange(200) > 9).transform(X)
    expected = {name: torch.as_tensor(array) for name, array in X.items()}
    torch.testing.assert_close(seen[-1], expected | {"pixels": X["pixels"].float()}, rtol=0, atol=0)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(2, 16_000_000), min_size=1, max_size=4), min_size=1))
def test_packing_loses_nothing_and_padding_only_adds_zeros(words):
    short, long = (
        {name: ids.numpy() for name, ids in tokenize(words, length).items()}
        | {"other": np.arange(5.0 * len(words)).reshape(-1, 5) + 1}
        for length in (4, 7)
    )
    packing = Packing.of(long)
    assert_array_equal(packing.pack(long), np.pad(packing.pack(short), [(0, 0), (0, 6)]))
    np.testing.assert_equal(packing.unpack(packing.pack(short).astype(np.float32)), short)


def on_the_left(X):
    return {name: ids.flip(1) for name, ids in X.items()}


@pytest.mark.parametrize(
    ("masks", "prepare", "message"),
    [(False, dict, "changes the output of encoder"), (True, on_the_left, "padded on the right")],
)
def test_another_length_is_refused_where_it_could_change_a_row(masks, prepare, message):
    X = prepare(tokenize(WORDS[:200]))
    model = hide(encoder=Pooled(masks)).fit(X, Y[:200], sensitive_features=S[:200])
    assert model.transform(X).shape == (200, 2)
    with pytest.raises(ValueError, match=message):
        model.transform(prepare(tokenize(WORDS[:200], length=20)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: {"input_ids": X["input_ids"]}, "but fit saw .*attention_mask"),
        (lambda X: X["input_ids"], "no named arrays"),
        (lambda X: X | {"input_ids": X["input_ids"] / 2}, "'float32'.*but fit saw.*'int64'"),
        (lambda X: X | {"input_ids": X["input_ids"][:, :3]}, "but fit saw"),
        (lambda X: X | {"input_ids": X["input_ids"][:3]}, "as many rows in each"),
        (lambda X: X | {"text": ["a"] * 9}, "numbers only"),
        (lambda X: X | {"input_ids": WORDS[:9]}, "give a tokenizer padding=True"),
        (lambda X: X | {"input_ids": X["input_ids"] + 2**24}, "reach encoder exactly"),
    ],
)
def test_other_arrays_than_in_fit_are_refused(reader, change, message):
    with pytest.raises(ValueError, match=message):
        reader.predict(change(tokenize(WORDS[:9])))


class Unpooled(nn.Embedding):
    def forward(self, input_ids, attention_mask=None):
        return {"last_hidden_state": super().forward(input_ids)}


class Hashed(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids % 32)


@pytest.mark.parametrize(
    ("encoder", "prepare", "message"),
    [
        (None, dict, "only a module can read"),
        (nn.Linear(2, 2), dict, "keyword arguments 'input_ids'.* 'attention_mask'"),
        (Unpooled(32, 2), dict, "returned dict, not one tensor. Wrap it in a module that pools"),
        (Unpooled(32, 2), lambda X: X["input_ids"], "module that pools"),
        (Hashed(32, 2), lambda X: X["input_ids"] + 2**24, "reach encoder exactly"),
    ],
)
def test_a_module_that_does_not_suit_the_tokens_is_explained(encoder, prepare, message):
    with pytest.raises(ValueError, match=message):
        hide(encoder=encoder).fit(prepare(tokenize(WORDS[:99])), Y[:99], sensitive_features=S[:99])
