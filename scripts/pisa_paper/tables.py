"""The tables of docs/pisa-paper.md. Each is a list of rows, with the headings first."""

from typing import Any

from scripts.pages import Table
from scripts.pisa_paper import budgets, digit_sets, random_sets
from scripts.pisa_paper.store import Store


def _wrong(scores: dict[str, Any]) -> str:
    return f"{scores['wrong_counts']:,} of {scores['sets']:,}"


def reconstruction(store: Store, runs: list[tuple[str, int]]) -> Table:
    table = [["codec", "latent", "correlation", "MSE", "wrong counts", "steps", "learning rate"]]
    for name, latent in runs:
        s = random_sets.scores(store, name, latent)
        training = [f"{s['steps']:,}", f"{s['rate']:g}"] if "steps" in s else ["none", ""]
        table.append(
            [f"`{name}`", str(latent), f"{s['correlation']:.5f}", f"{s['mse']:.3g}", _wrong(s), *training]
        )
    return table


def chance() -> list[str]:
    s = random_sets.chance()
    return ["an unrelated set", "", f"{s['correlation']:.5f}", f"{s['mse']:.3g}", "", "", ""]


def unions(store: Store) -> Table:
    table = [["codec", "MSE of a union by addition"]]
    for name in "pisa", "pisa-mlp", "pisa-unranked":
        table.append([f"`{name}`", f"{random_sets.union_error(random_sets.trained(store, name, 96)[0]):.3g}"])
    return table


def digits(mnist: digit_sets.Experiment) -> Table:
    table = [["set codec", "compression", "pixel MSE", "in sets of 16", "wrong counts"]]
    table.append(["none: the CNN alone", "", f"{mnist.cnn_error():.4f}", "", ""])
    for share, latent in digit_sets.LATENTS.items():
        for name in digit_sets.CODECS:
            s = mnist.scores(name, latent)
            table.append([f"`{name}`", share, f"{s['mse']:.4f}", f"{s['full']:.4f}", _wrong(s)])
    return table


def equal_bytes(curves: dict[str, dict[str, list[float]]]) -> Table:
    table = [["data", "bits a number", "bytes", "`sort-pad`", "min-max", "`pca`", "`pca` / best control"]]
    for name, curve in curves.items():
        for bits in 1, 2, 4:
            at = budgets.BITS.index(bits)
            *controls, pca = (curve[key][at] for key in ("sort-pad", "min-max", "pca"))
            errors = [f"{error:.3g}" for error in (*controls, pca)]
            table.append([name, str(bits), f"{curve['bytes'][at]:,}", *errors, f"{pca / min(controls):.2f}"])
    return table


def least_bytes(store: Store) -> Table:
    least = budgets.least_bytes(store, 0.9999)
    return [["codec", "bytes"], *([f"`{name}`", str(size)] for name, size in least.items())]
