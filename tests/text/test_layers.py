"""Layers over sequences against PyTorch, on padded batches."""

import numpy as np
import pytest

from singa.engine.errors import UserError
from support.compare import assert_close
from support.text import run_layers

TOKENS = np.array([[3, 1, 4, 1, 5, 9, 2], [6, 5, 3, -1, -1, -1, -1], [10, -1, -1, -1, -1, -1, -1]])
EMBEDDING = {"type": "embedding", "name": "words", "units": 8}


def recurrent(kind, **keys):
    def peer(torch, x, lengths, load):
        named = {
            "nonlinearity" if key == "activation" else key.replace("layers", "num_layers"): keys[key] for key in keys
        }
        module = load(getattr(torch.nn, kind.upper())(8, 5, batch_first=True, **named))
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True)
        return torch.nn.utils.rnn.pad_packed_sequence(module(packed)[0], batch_first=True)[0]

    return {"type": kind, "units": 5, **keys}, peer


def masks(torch, lengths, causal):
    return torch.arange(7) >= lengths[:, None], torch.ones(7, 7, dtype=torch.bool).triu(1) if causal else None


def attention(causal):
    def peer(torch, x, lengths, load):
        padding, later = masks(torch, lengths, causal)
        return load(torch.nn.MultiheadAttention(8, 2, batch_first=True))(x, x, x, padding, attn_mask=later)[0]

    return {"type": "attention", "heads": 2, "causal": causal}, peer


def transformer(norm_first, activation):
    def peer(torch, x, lengths, load):
        block = torch.nn.TransformerEncoderLayer(8, 4, 12, 0, activation, batch_first=True, norm_first=norm_first)
        module = load(torch.nn.TransformerEncoder(block, 2, enable_nested_tensor=False))
        return module(x, src_key_padding_mask=masks(torch, lengths, False)[0])

    keys = {"layers": 2, "hidden": 12, "norm_first": norm_first, "activation": activation}
    return {"type": "transformer", **keys}, peer


def convolution(**keys):
    def peer(torch, x, lengths, load):
        blanked = x * ~masks(torch, lengths, False)[0][..., None]
        return load(torch.nn.Conv1d(8, 6, 3, **keys))(blanked.mT).mT

    return {"type": "conv1d", "filters": 6, **keys}, peer


def pool(mode):
    def peer(torch, x, lengths, load):
        take = {
            "mean": lambda v: v.mean(0),
            "max": lambda v: v.amax(0),
            "first": lambda v: v[0],
            "last": lambda v: v[-1],
        }
        return torch.stack([take[mode](own[:length]) for own, length in zip(x, lengths, strict=True)])

    return {"type": "sequence_pool", "mode": mode}, peer


def sinusoids(torch, x, lengths, load):
    angles = torch.arange(7.0)[:, None] / 10_000 ** (torch.arange(0, 8, 2) / 8)
    return x + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


PEERS = {
    "rnn": recurrent("rnn", activation="relu", bias=False),
    "lstm": recurrent("lstm", layers=2, bidirectional=True),
    "gru": recurrent("gru", layers=2, bidirectional=True),
    "attention": attention(False),
    "causal-attention": attention(True),
    "transformer": transformer(True, "gelu"),
    "post-norm-transformer": transformer(False, "relu"),
    "conv1d": convolution(padding=2, dilation=2, groups=2),
    "rms_norm": ({"type": "rms_norm"}, lambda torch, x, _, load: load(torch.nn.RMSNorm(8, 1e-5))(x)),
    "layer_norm": ({"type": "layer_norm"}, lambda torch, x, _, load: load(torch.nn.LayerNorm(8))(x)),
    "learned": ({"type": "positions"}, lambda torch, x, _, load: x + load(torch.nn.Embedding(12, 8)).weight[:7]),
    "sinusoidal": ({"type": "positions", "mode": "sinusoidal"}, sinusoids),
    **{mode: pool(mode) for mode in ("mean", "max", "first", "last")},
}


@pytest.mark.peer
@pytest.mark.parametrize("name", PEERS)
def test_values_and_gradients_are_pytorchs(name, device):
    torch = pytest.importorskip("torch")
    layer, peer = PEERS[name]
    layers, modules = [EMBEDDING, {"name": "subject", **layer}], {}
    _, weights, _ = run_layers(device, layers, TOKENS)

    def load(module, prefix="subject."):
        own = {key.removeprefix(prefix): torch.tensor(one) for key, one in weights.items() if key.startswith(prefix)}
        module.load_state_dict(own)
        modules[prefix] = module
        return module

    embedded = load(torch.nn.Embedding(11, 8), "words.")(torch.tensor(TOKENS.clip(0)))
    theirs = peer(torch, embedded, torch.tensor((TOKENS >= 0).sum(1)), load)
    present = (TOKENS >= 0)[..., None] if theirs.ndim == 3 else 1
    seed = (np.random.default_rng(1).normal(size=theirs.shape) * present).astype(np.float32)
    theirs.backward(torch.tensor(seed))
    ours, _, gradients = run_layers(device, layers, TOKENS, seed=seed)
    assert_close(ours * present, theirs.detach().numpy() * present, 2e-5)
    expected = {prefix + key: one.grad for prefix, module in modules.items() for key, one in module.named_parameters()}
    assert gradients.keys() == expected.keys()
    for key, gradient in expected.items():
        assert_close(gradients[key], gradient.numpy(), 5e-5, key)


@pytest.mark.parametrize(
    "middle",
    [
        [{"type": "positions", "mode": "rotary"}, {"type": "transformer", "kv_heads": 2, "gated": True, "norm": "rms"}],
        [
            {"type": "conv1d", "filters": 4, "stride": 2, "padding": 1},
            "relu",
            {"type": "conv1d", "filters": 4, "padding": "same"},
        ],
        [
            {"type": "residual", "layers": [{"type": "dense", "units": 8}]},
            {"type": "gru", "units": 3, "bidirectional": True},
        ],
    ],
    ids=["transformer", "conv1d", "gru"],
)
@pytest.mark.parametrize("mode", ["mean", "max", "last"])
def test_padding_changes_no_result_and_no_gradient(middle, mode, device):
    layers, tokens = [EMBEDDING, *middle, {"type": "sequence_pool", "mode": mode}], np.vstack([TOKENS, [-1] * 7])
    short, _, short_gradients = run_layers(device, layers, tokens)
    long, _, long_gradients = run_layers(device, layers, np.pad(tokens, [(0, 0), (0, 5)], constant_values=-1))
    assert_close(long, short, 1e-5)
    assert_close(run_layers(device, layers, TOKENS[1:2, :3])[0][0], short[1], 1e-5)
    assert not short[3].any()
    for name, gradient in short_gradients.items():
        assert_close(long_gradients[name], gradient, 2e-5, name)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (["dense"], "Put an `embedding` before it"),
        ([EMBEDDING, "batch_norm"], "count padding"),
        ([EMBEDDING, {"type": "attention", "heads": 3}], "3 heads do not divide its 8 channels"),
        ([EMBEDDING, {"type": "positions", "length": 4}], "4 positions, but the sequence has 7"),
        ([{**EMBEDDING, "vocabulary": 5}], "less than the data's 11"),
        ([EMBEDDING, "sequence_pool", {"type": "lstm", "units": 2}], "needs a sequence"),
    ],
)
def test_mistakes(layers, words, device):
    with pytest.raises(UserError, match=words):
        run_layers(device, layers, TOKENS)
