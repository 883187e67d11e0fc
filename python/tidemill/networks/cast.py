import math

import torch

from tidemill._engine import Error, native
from tidemill.networks.batch import Operator, Rows
from tidemill.networks.eager import not_compiled
from tidemill.training.options import Columns, SchemaLines, column_list


class Cast(Operator):
    """Gives numeric columns as a tensor [rows, columns]. Cells without a value give `missing`."""

    def __init__(
        self,
        selected_columns: Columns,
        column_name_file_path: SchemaLines | None = None,
        *,
        dtype: torch.dtype | None = None,
        missing: float = 0.0,
    ) -> None:
        columns = column_list(selected_columns)
        if not columns:
            raise Error("Cast needs at least one column")
        if not math.isfinite(missing):
            raise Error(f"missing must be a finite number, not {missing}")
        super().__init__(columns, column_name_file_path)
        self.selected_columns = columns
        self.missing = missing
        self.dtype = dtype
        self.anchor: torch.Tensor
        # Follows .to(), and so tells the output's device and default type.
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def engine(self) -> native.Cast:  # type: ignore[override]
        return native.Cast(self.selected_columns, self.missing)

    @property
    def output_dtype(self) -> torch.dtype:
        return self.dtype or self.anchor.dtype

    @property
    def is_wide(self) -> bool:
        """Whether it gives numbers that float32 cannot hold."""
        return self.output_dtype in (torch.int32, torch.int64, torch.float64)

    def forward(self, x: Rows) -> torch.Tensor:
        return self._output(x)

    @not_compiled
    def _output(self, x: Rows) -> torch.Tensor:
        batch = self._batch(x)
        numbers = torch.from_numpy(batch.engine.numbers(self.engine)).view(len(batch), -1)
        return numbers.to(self.anchor.device, self.output_dtype)

    def extra_repr(self) -> str:
        return repr(self.selected_columns)
