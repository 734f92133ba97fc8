"""Synthetic data, in the files that users would have."""

import csv

import numpy as np
from PIL import Image

from hpo.data.load import load_dataset
from hpo.settings.data import DataSource


def load_data(path, **settings):
    return load_dataset(DataSource(data=str(path), **settings))


def make_customer_rows(count=200, seed=0):
    """A header and rows with an id, gaps, text, a constant and very different scales."""
    rng = np.random.default_rng(seed)
    rows = [["id", "income", "rate (%/yr)", "city", "version", "churned"]]
    for index in range(count):
        income, rate = rng.normal(5e4, 1e4), rng.normal(0, 1e-3)
        city = ["Zürich", "New York", "Oslo"][index % 3]
        churned = (income - 5e4) / 1e4 + rate * 1e3 + 2 * (city == "Oslo") > 0.7
        cells = [f"{income:.2f}" if index % 17 else "", f"{rate:.6f}", city if index % 23 else ""]
        rows.append([str(1000 + index), *cells, "3", "yes" if churned else "no"])
    return rows


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return path


def write_images(directory, count=12, seed=0):
    """Dark and light images of mixed sizes, modes and formats."""
    rng = np.random.default_rng(seed)
    for name, level in (("dark", 30), ("light", 170)):
        (directory / name).mkdir(parents=True)
        for index in range(count):
            shape = [(16, 16, 3), (16, 16), (24, 20, 3)][index % 3]
            pixels = rng.integers(level, level + 60, shape, np.uint8)
            Image.fromarray(pixels).save(
                directory / name / f"{index:02}.{'png' if index % 2 else 'JPG'}"
            )
    return directory
