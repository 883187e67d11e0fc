"""Ready models from the options of `tidemill train`."""

from collections.abc import Callable
from typing import Any

import torch

from tidemill._engine import Error, native
from tidemill.networks import ready
from tidemill.networks.embeddings import Fields
from tidemill.networks.updaters import parse_updater


def _name(feature: Fields) -> str:
    return "#".join(c if c == alias else f"{c}@{alias}" for c, alias in feature).lower()


def _user_features(features: list[Fields], options: native.TrainOptions) -> list[Fields]:
    asked = {name.strip().lower() for name in options.user_features}
    for name in sorted(asked - set(map(_name, features))):
        raise Error(f"user_features names {name!r}, which is not a feature")
    return [feature for feature in features if _name(feature) in asked]


def create(
    name: str, features: list[Fields], numeric: list[str], options: native.TrainOptions
) -> ready.ReadyModule:
    kind = ready.CLASSES[name]
    size = 16 if options.factors is None else options.factors
    settings: dict[str, Any] = {
        f"{prefix}_embedding_size": 1 if prefix == "wide" else size
        for prefix in kind.PREFIXES
        if prefix != "cross_sparse"
    }
    if kind is ready.TwoTowerModule:
        users = settings["user_features"] = _user_features(features, options)
        settings["item_features"] = [feature for feature in features if feature not in users]
        if not (users and settings["item_features"]):
            raise Error("two_tower needs user_features to name some features, but not all")
    else:
        settings["features"] = features
    build: Callable[..., ready.ReadyModule] = kind
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(options.seed or 0)
        widths = options.hidden_units or (256, 128)
        return build(numeric=numeric, deep_dense_hidden_units=widths, **settings)


def apply(module: ready.ReadyModule, options: native.TrainOptions, batch_size: int) -> None:
    """Sets the updaters. Fails for options that the module cannot take or that reshape it."""
    recipe = module.recipe()
    tables = module.tables()
    vectors = [table for prefix, table in tables.items() if prefix != "wide"]

    def keep(setting: str, had: object, asked: object) -> None:
        if asked and had != asked:
            raise Error(f"a continued model keeps its {setting}: it has {had}, not {asked}")

    keep("factors", vectors[-1].embedding_size, options.factors)
    keep("hidden_units", recipe["shape"].get("deep_dense_hidden_units"), options.hidden_units)
    if options.user_features:
        if "user" not in tables:
            raise Error(f"user_features is for two_tower, and not for {module.NAME}")
        asked = _user_features(tables["user"].features + tables["item"].features, options)
        keep("user_features", [*map(_name, tables["user"].features)], [*map(_name, asked)])
    if options.updater is not None and "wide" not in tables:
        raise Error(f"updater is for linear weights, which {module.NAME} lacks; use factor_updater")
    for prefix, table in tables.items():
        if (text := options.updater if prefix == "wide" else options.factor_updater) is not None:
            current = table.own_updater(batch_size)
            table.updater = parse_updater(text, [] if current is None else [current])
    if options.dense_updater is not None:
        module.dense_updater = parse_updater(options.dense_updater, [module.dense_updater])
