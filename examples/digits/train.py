"""Trains a small CNN on handwritten digits, and writes the files beside this script.

The data is "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI
Machine Learning Repository), in the copy that ships with scikit-learn.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import rushlight

FOLDER = Path(__file__).parent
HELD_OUT = 360
SAMPLE_DIGITS = (0, 2, 4, 7, 9)


def network() -> nn.Module:
    """Maps a 1 x 1 x 8 x 8 image, with ink from 0 to 1, to the probability of each digit."""
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
        nn.Softmax(dim=1),
    )


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    logits = model[:-1]
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3, weight_decay=0.05)
    for _ in range(20):
        for batch in torch.randperm(len(images)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits(images[batch]), labels[batch]).backward()
            optimizer.step()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    training, test = slice(None, -HELD_OUT), slice(-HELD_OUT, None)

    model = network()
    train(model, images[training], labels[training])
    correct = (model(images[test]).argmax(dim=1) == labels[test]).sum()
    print(f"{correct} of {HELD_OUT} held-out digits are right")

    samples = [images[test][labels[test] == digit][:1] for digit in SAMPLE_DIGITS]
    for digit, sample in zip(SAMPLE_DIGITS, samples, strict=True):
        np.save(FOLDER / f"digit_{digit}.npy", sample.numpy())

    calibration = images[training][:256].split(1)
    programs = {
        "fp32": rushlight.export(model, samples[0]),
        "int8": rushlight.export(model, samples[0], quantize="int8", calibration=calibration),
    }
    for name, program in programs.items():
        program.save(FOLDER / f"digits_{name}.pte")
        program.save(FOLDER / f"digits_{name}.bpte", cases=samples)


if __name__ == "__main__":
    main()
