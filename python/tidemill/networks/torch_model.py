from __future__ import annotations

from typing import Any, Unpack

from tidemill._engine import Error, native
from tidemill.data import Data, Path, path_text
from tidemill.networks.batch import names_for, operators_of
from tidemill.networks.cast import Cast
from tidemill.networks.ownership import hold, network_of
from tidemill.networks.runner import move_to
from tidemill.networks.settings import Settings
from tidemill.serving import registry
from tidemill.training.maker import Maker
from tidemill.training.model import Model
from tidemill.training.options import filled


class PyTorchModel(Settings, Model):
    """A trained module. Made with a `model_in_path`, it loads that model into the module."""

    # The path and checksum of its last export.
    _exported = ("", "")

    def __post_init__(self) -> None:
        super().__post_init__()
        move_to(self.module, self.device)
        if self.model_in_path is not None:
            native.load(path_text(self.model_in_path), Maker(self.module))
            self.module.eval()
        hold(self)

    @property
    def _engine(self) -> native.Model:  # type: ignore[override]
        network = network_of(self.module)
        if not network.label:
            # No run has shown it the layout of its data.
            options = filled(
                native.TrainOptions(),
                label=self.input_label_column_name,
                header=self.header,
                column_names=names_for(self.module, self.header, self.column_names),
                delimiter=self.delimiter,
                quoting=self.quoting,
            )
            network.assume_layout(options)
        return network

    def export(self, path: Path, *, sample: Data | None = None, **settings: Any) -> dict[str, Any]:
        for name, cast in operators_of(self.module).items():
            if isinstance(cast, Cast) and cast.is_wide and sample is None:
                raise Error(
                    f"{name!r} gives {cast.output_dtype}, and an export computes with float32; "
                    "give a sample of real rows to show that this is enough"
                )
        report = super().export(path, sample=sample, **settings)
        self._exported = path_text(path), report["checksum"]
        return report

    def publish(
        self,
        name: str | None = None,
        version: str | int | None = None,
        to: Path | None = None,
        **settings: Unpack[registry.PublishSettings],
    ) -> dict[str, Any]:
        """Publishes as `experiment_name` and `model_version`, to Consul if that is configured."""
        name = self.experiment_name if name is None else name
        version = self.model_version if version is None else version
        if name is None or version is None:
            raise Error("publish needs an experiment_name and a model_version")
        settings.setdefault("quiet", self.quiet)
        to = self._consul_url() if to is None else to
        if self.model_export_path is None:
            if registry.registry_url(to).startswith("consul://"):
                raise Error("publishing to Consul needs a model_export_path")
            return super().publish(name, version, to, **settings)
        if self._exported[0] != path_text(self.model_export_path):
            self.export(self.model_export_path, version=version, quiet=self.quiet)
        settings.setdefault("checksum", self._exported[1])
        return registry.publish(self.model_export_path, name, version, to, **settings)

    def _consul_url(self) -> str | None:
        if self.consul_endpoint_prefix is None:
            if self.consul_host is not None or self.consul_port is not None:
                raise Error("publishing to Consul needs a consul_endpoint_prefix")
            return None
        address = f"{self.consul_host or '127.0.0.1'}:{self.consul_port or 8500}"
        return f"consul://{address}/{self.consul_endpoint_prefix}"
