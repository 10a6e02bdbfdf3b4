"""Embeddings from a pretrained model, which is downloaded and needs `pip install transformers`."""

import numpy as np
import torch
from torch import nn


@torch.no_grad()
def embed_images(images: np.ndarray, side: int) -> np.ndarray:
    """Return DINOv2-small's 384 numbers for each uint8 image, resized to `side` pixels."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small")
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    outputs = []
    for batch in torch.tensor(images).split(50):
        pixels = ((batch / 255 - mean) / std).permute(0, 3, 1, 2)
        pixels = nn.functional.interpolate(pixels, side, mode="bicubic")
        outputs.append(model(pixel_values=pixels).pooler_output.numpy())
    return np.concatenate(outputs)
