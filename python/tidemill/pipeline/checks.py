"""Rules that drop rows and fixes that replace values, each with a limit."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from tidemill._engine import Error
from tidemill.pipeline.results import reader_over, relayed
from tidemill.siu.symbolic import _ as any_table
from tidemill.siu.symbolic import strip_symbolic
from tidemill.tables.frame import Term
from tidemill.tables.trees import nodes
from tidemill.tables.verbs import LEVELS, mutate

#: "never", "any", a count such as 10, or a share such as 0.01 or "1%".
Policy: TypeAlias = str | int | float
_SCRATCH = "\0check"


def _limit(policy: Policy) -> int | float | None:
    if policy in ("never", "any"):
        return None if policy == "never" else 1
    is_percent = isinstance(policy, str) and policy.removesuffix("%").replace(".", "", 1).isdigit()
    limit = float(policy[:-1]) / 100 if is_percent and policy[-1] == "%" else policy  # type: ignore[index]
    if (type(limit) is int and limit > 0) or (type(limit) is float and 0 < limit <= 1):
        return limit
    raise Error(f'fail must be "never", "any", a count, or a share such as "1%"; not {policy!r}')


def require_expression(name: str, condition: object) -> None:
    if isinstance(condition, str):
        raise Error(f"{name} takes an expression such as _.price > 0, and not text")


def _column(table: pa.Table, expression: Any) -> pa.ChunkedArray:
    try:
        return mutate(table, **{_SCRATCH: expression})[_SCRATCH]
    except Error as error:
        raise Error(str(error).replace(f"mutate({_SCRATCH}=", "the check (", 1)) from None


def _holds(table: pa.Table, condition: Any) -> pa.ChunkedArray:
    mask = _column(table, condition)
    if mask.type != pa.bool_():
        raise Error(f"the check {strip_symbolic(condition)!r} must be true or false for each row")
    return mask.fill_null(False)


@dataclass(frozen=True, eq=False)
class Rule:
    """Drops the rows where `condition` is false or null. At `fail` of them, the module fails."""

    condition: Any
    _: KW_ONLY
    fail: Policy = "any"
    name: str | None = None

    def __post_init__(self) -> None:
        _limit(self.fail)
        require_expression("Rule", self.condition)

    def __str__(self) -> str:
        return self.name or repr(strip_symbolic(self.condition))

    def expressions(self) -> list[Any]:
        return [self.condition]

    def apply(self, table: pa.Table) -> tuple[pa.Table, int]:
        kept = table.filter(_holds(table, self.condition))
        return kept, len(table) - len(kept)


@dataclass(frozen=True, eq=False)
class Fix:
    """Puts `value`, a constant or an expression, in `column` where `when` is true."""

    column: str
    value: Any
    _: KW_ONLY
    when: Any
    fail: Policy = "never"
    name: str | None = None

    def __post_init__(self) -> None:
        _limit(self.fail)
        require_expression("when", self.when)

    def __str__(self) -> str:
        return self.name or f"{self.column} when {strip_symbolic(self.when)!r}"

    def expressions(self) -> list[Any]:
        return [self.when, self.value]

    def apply(self, table: pa.Table) -> tuple[pa.Table, int]:
        import pyarrow.compute as pc

        old = _column(table, any_table[self.column])
        field, mask = table.field(self.column), _holds(table, self.when)
        new = _column(table, self.value)
        try:
            # Values that are not used need not fit.
            used = pc.if_else(mask, new, pa.scalar(None, new.type)).cast(old.type)
            fixed = pc.if_else(mask, used, old).cast(field.type)
        except pa.ArrowException as error:
            raise Error(f"the fix {self} does not fit {field.type}: {error}") from None
        at = table.column_names.index(self.column)
        return table.set_column(at, field, fixed), pc.sum(mask, min_count=0).as_py()


def _is_row_wise(check: Rule | Fix, names: list[str]) -> bool:
    trees = [Term("a check", None, each, names).tree for each in check.expressions()]
    return all(
        "function" not in node and ("op" not in node or LEVELS.get(node["op"]) == "row")
        for tree in trees
        for node in nodes(tree)
    )


def checked(rows: Any, checks: Sequence[Rule | Fix], report: list[dict[str, Any]]) -> Any:
    """A reader of the rows that pass. At its end, it fills `report` and may raise."""
    reader = reader_over(rows)
    row_wise = all(_is_row_wise(check, reader.schema.names) for check in checks)

    def batches() -> Iterator[pa.RecordBatch]:
        counts, totals = [0] * len(checks), [0] * len(checks)
        for part in reader if row_wise else [reader.read_all()]:
            table = pa.table(part)
            for at, check in enumerate(checks):
                totals[at] += len(table)
                table, count = check.apply(table)
                counts[at] += count
            yield from table.to_batches()
        problems = []
        for check, count, total in zip(checks, counts, totals, strict=True):
            report.append({"check": str(check), "rows": count, "of": total})
            limit = _limit(check.fail)
            if limit and count and (count if isinstance(limit, int) else count / total) >= limit:
                problems.append(
                    f"the check {check} caught {count:,} of {total:,} rows, and has "
                    f"fail={check.fail!r}"
                )
        if problems:
            raise Error("; ".join(problems))

    return relayed(reader.schema, batches())
