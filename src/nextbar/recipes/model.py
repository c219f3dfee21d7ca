"""What a recipe has learned, and how it is saved."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.population import Architecture
from nextbar.pipeline.archive import damaged, read_archive, write_archive
from nextbar.recipes.network import Network
from nextbar.recipes.scaling import SCALERS
from nextbar.recipes.settings import SETTINGS
from nextbar.recipes.weights import from_named, to_named
from nextbar.support.errors import InputError
from nextbar.support.options import validate
from nextbar.support.ownership import MODEL
from nextbar.support.writing import write_file

_KIND = "recipe model"
_DESIGN = ("inputs", "outputs", "cell", "hidden", "layers", "last_step", "series", "embedding")


@dataclass(frozen=True)
class Model:
    recipe: str
    settings: Any  # the recipe's own dataclass
    networks: dict[str, Network]
    cutoff: np.datetime64 | None  # the tested network saw nothing later; None where there are no dates
    facts: dict[str, Any]  # about the training, for summary.json
    curves: dict[str, NDArray[Any]]  # along the training, for the plots

    def save(self, path: str | Path) -> None:
        write_file(path, self.write, MODEL)

    def write(self, path: Path) -> None:
        arrays = {f"curves/{name}": curve for name, curve in self.curves.items()}
        networks = {}
        for name, network in self.networks.items():
            scaler = next(key for key, kind in SCALERS.items() if isinstance(network.scaler, kind))
            networks[name] = {
                "design": {key: getattr(network.design, key) for key in _DESIGN},
                "scaler": {"kind": scaler, **asdict(network.scaler)},
                "steps": network.steps,
                "names": network.names,
            }
            named = to_named(network.design, network.weights)
            arrays |= {f"networks/{name}/{part}": values for part, values in named.items()}
        metadata = {
            "recipe": self.recipe,
            "settings": self.plain_settings,
            "networks": networks,
            "cutoff": None if self.cutoff is None else str(self.cutoff),
            "facts": self.facts,
        }
        write_archive(path, _KIND, metadata, arrays)

    @property
    def plain_settings(self) -> dict[str, Any]:
        values = asdict(self.settings).items()
        return {name: str(value) if hasattr(value, "isoformat") else value for name, value in values}

    @classmethod
    def load(cls, path: str | Path) -> Self:
        metadata, arrays = read_archive(path, _KIND)

        def under(prefix: str) -> dict[str, NDArray[Any]]:
            return {
                name.removeprefix(prefix): part for name, part in arrays.items() if name.startswith(prefix)
            }

        try:
            networks = {}
            for name, about in metadata["networks"].items():
                design, scaler = Architecture(**about["design"]), about["scaler"]
                weights = from_named(design, under(f"networks/{name}/"))
                networks[name] = Network(
                    design,
                    weights,
                    SCALERS[scaler.pop("kind")](**scaler),
                    about["steps"],
                    tuple(about["names"]),
                )
            settings = validate(SETTINGS[metadata["recipe"]], metadata["settings"])
            cutoff = metadata["cutoff"] and np.datetime64(metadata["cutoff"], "us")
            return cls(metadata["recipe"], settings, networks, cutoff, metadata["facts"], under("curves/"))
        except (InputError, KeyError, TypeError, ValueError) as error:
            raise damaged(path) from error
