"""ResNet-50 and BERT-base for inference, with random weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _conv(c: int, k: int, taps: int, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    """With its batch normalisation folded in. The weights keep the signal's size from layer to layer."""
    conv = nn.Conv2d(c, k, taps, stride, taps // 2)
    nn.init.normal_(conv.weight, std=gain * (2 / (c * taps * taps)) ** 0.5)
    return conv


class _Bottleneck(nn.Module):
    def __init__(self, c: int, width: int, stride: int) -> None:
        super().__init__()
        self.reduce = _conv(c, width, 1)
        self.conv = _conv(width, width, 3, stride)
        self.last = _conv(width, 4 * width, 1, gain=0.3)
        self.shortcut = nn.Identity() if c == 4 * width else _conv(c, 4 * width, 1, stride, gain=0.7)

    def forward(self, x: Tensor) -> Tensor:
        y = self.last(self.conv(self.reduce(x).relu_()).relu_())
        y += self.shortcut(x)
        return y.relu_()


def resnet(stages: tuple[int, ...] = (3, 4, 6, 3), width: int = 64) -> nn.Module:
    layers = [_conv(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    c = width
    for stage, blocks in enumerate(stages):
        for block in range(blocks):
            layers.append(_Bottleneck(c, width << stage, 2 if stage and not block else 1))
            c = 4 * (width << stage)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(c, 1000))


class _Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        heads = (
            each(x).unflatten(-1, (-1, 64)).transpose(1, 2) for each in (self.query, self.key, self.value)
        )
        context = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = self.first_norm(self.output(context) + x)
        return self.second_norm(self.down(functional.gelu(self.up(x))) + x)


class Bert(nn.Module):
    def __init__(self, blocks: int = 12, width: int = 768, words: int = 30522) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.Sequential(*(_Encoder(width) for _ in range(blocks)))
        self.pooler = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        x = self.blocks(self.norm(self.words(tokens) + self.places.weight[: tokens.shape[1]]))
        return x, torch.tanh(self.pooler(x[:, 0]))
