"""Augmentation as a layer, so that it travels with the module given as `encoder=`."""

import torch
from torch import nn

MEAN, STD, REACH = 0.47, 0.25, 2


class Jitter(nn.Module):
    """Standardises images. In training, it also flips half of them and shifts the batch."""

    def forward(self, x):
        x = (x - MEAN) / STD
        if self.training:
            x = torch.where(torch.rand_like(x[:, :1, :1, :1]) < 0.5, x.flip(3), x)
            (height, width), (top, left) = x.shape[2:], torch.randint(2 * REACH + 1, (2,))
            x = nn.functional.pad(x, [REACH] * 4, mode="reflect")
            x = x[:, :, top : top + height, left : left + width]
        return x.contiguous(memory_format=torch.channels_last)  # faster; unsafe under 16 channels
