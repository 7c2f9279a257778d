"""PyTorch's versions of singa's named transformers and recurrent nets."""

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width, heads, causal):
        super().__init__()
        self.heads, self.causal = heads, causal
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.into, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        parts = self.into(self.first_norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*parts.unbind(0), is_causal=self.causal)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.second_norm(x))


class Transformer(nn.Module):
    """With `classes` it is an encoder that classifies the mean token; without, a decoder with a tied head."""

    def __init__(self, embed, tokens, width, depth, heads, classes=None):
        super().__init__()
        self.embed, self.positions = embed, nn.Parameter(torch.randn(tokens, width) * 0.02)
        self.blocks = nn.Sequential(*(Block(width, heads, classes is None) for _ in range(depth)), nn.LayerNorm(width))
        self.head = classes and nn.Linear(width, classes)
        nn.init.normal_(embed.weight, std=0.02)

    def forward(self, x):
        x = self.embed(x)
        x = self.blocks((x.flatten(2).transpose(1, 2) if x.dim() == 4 else x) + self.positions)
        return self.head(x.mean(1)) if self.head else functional.linear(x, self.embed.weight).flatten(0, 1)


class Recurrent(nn.Module):
    def __init__(self, kind, vocabulary, width, depth):
        super().__init__()
        self.embed, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.cells = kind(width, width, depth, batch_first=True)

    def forward(self, x):
        return self.head(self.cells(self.embed(x))[0]).flatten(0, 1)


MODELS = {  # name: (builder, sample shape, vocabulary or None for pictures, classes or None for next tokens)
    "char-gpt": (lambda: Transformer(nn.Embedding(65, 128), 64, 128, 4, 4), (64,), 65, None),
    "char-lstm": (lambda: Recurrent(nn.LSTM, 65, 256, 2), (64,), 65, None),
    "char-gru": (lambda: Recurrent(nn.GRU, 65, 256, 2), (64,), 65, None),
    "minilm": (lambda: Transformer(nn.Embedding(30522, 384), 32, 384, 6, 12, 77), (32,), 30522, 77),
    "vit-small": (lambda: Transformer(nn.Conv2d(3, 384, 16, 16), 196, 384, 12, 6, 1000), (3, 224, 224), None, 1000),
    "gpt2": (lambda: Transformer(nn.Embedding(50257, 768), 256, 768, 12, 12), (256,), 50257, None),
}


def example(name, batch):
    """The model, a batch of samples, and their labels."""
    build, shape, vocabulary, classes = MODELS[name]
    samples = torch.randint(vocabulary, (batch, *shape)) if vocabulary else torch.randn(batch, *shape)
    return build(), samples, torch.randint(classes or vocabulary, (batch if classes else samples.numel(),))
