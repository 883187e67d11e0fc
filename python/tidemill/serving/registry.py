"""The commands `publish`, `rollback`, `release` and `versions`. Each returns what `--json` prints.

`to` is a folder, an s3:// URL or consul://host:port/prefix. The default is the folder `registry` in
$TIDEMILL_HOME, or else in .tidemill.
"""

import json
from typing import Any, TypedDict, Unpack

from tidemill._engine import Error, native
from tidemill.data import Data, Path, path_text, to_dataset
from tidemill.training import schedule
from tidemill.training.options import filled


class PublishSettings(TypedDict, total=False):
    force: bool
    keep: int
    gate: Data | None
    gate_metric: str
    gate_tolerance: float
    #: Of the export that is meant, as `export` reported it.
    checksum: str | None
    header: bool | None
    delimiter: str | None
    threads: int | None
    quiet: bool


def registry_url(to: Path | None) -> str:
    return native.default_registry() if to is None else path_text(to)


def publish(
    export: Path,
    name: str,
    version: str | int | None = None,
    to: Path | None = None,
    **settings: Unpack[PublishSettings],
) -> dict[str, Any]:
    """Verifies an export, and makes it the live version of `name`."""
    for unknown in settings.keys() - PublishSettings.__optional_keys__:
        raise TypeError(f"publish() got an unexpected keyword argument {unknown!r}")
    gate, quiet = settings.pop("gate", None), settings.pop("quiet", False)
    options = filled(native.PublishOptions(), name=name, version=version, **settings)
    rows = None if gate is None else to_dataset(gate)
    url = registry_url(to)
    if schedule.current and _is_live(url, name, version):
        # A retry or a rerun of a period makes another model of the same version.
        options.force = True
    report = dict(json.loads(native.publish(url, path_text(export), rows, options, quiet)))
    schedule.note("published", to=report["registry"], name=name, version=report["version"])
    return report


def _is_live(url: str, name: str, version: object) -> bool:
    try:
        return bool(versions(name, url)["models"][0]["version"] == str(version))
    except Error:
        return False


def rollback(
    name: str, to: Path | None = None, *, version: str | int | None = None, force: bool = False
) -> dict[str, Any]:
    """Returns to `version`, or else the one before, and holds publishing until `release`."""
    target = None if version is None else str(version)
    return dict(json.loads(native.rollback(registry_url(to), name, target, force)))


def release(name: str, to: Path | None = None) -> dict[str, Any]:
    """Allows publishing again after a rollback."""
    return dict(json.loads(native.release(registry_url(to), name)))


def versions(name: str | None = None, to: Path | None = None) -> dict[str, Any]:
    """The history of one model, or of all."""
    return dict(json.loads(native.versions(registry_url(to), name)))
