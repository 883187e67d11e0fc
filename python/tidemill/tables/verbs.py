"""The verbs on one table, for every backend. Each is called on a table, or piped with `>>`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tidemill._engine import Error, native
from tidemill.siu.dispatchers import verb_dispatch
from tidemill.siu.symbolic import _, strip_symbolic
from tidemill.tables.frame import Frame, Table, Term, library_of
from tidemill.tables.memory import MemoryFrame, memory_frame
from tidemill.tables.selection import column_name, plain_name, selected
from tidemill.tables.trees import Tree
from tidemill.tables.values import Value, op, sort_key

verb: Callable[[Callable[..., Any]], Callable[..., Any]] = verb_dispatch(Table)
#: Of each of the engine's functions: row, group or order.
LEVELS = native.function_levels()


def frame_of(data: Any) -> Frame:
    if isinstance(data, Frame):
        return data
    if (library := library_of(type(data))) is None:
        raise TypeError(f"a {type(data).__name__} is not a table")
    if library != "pyspark":
        return memory_frame(data, library)
    from tidemill.sql import tbl

    return tbl(data)


def _by_name(value: Any) -> Any:
    """Where an expression is expected to name columns, text does too."""
    return _[value] if isinstance(value, str) else value


def _name_of(value: Any) -> str:
    return plain_name(value) or repr(strip_symbolic(value))


def _is_sequence(value: Any) -> bool:
    is_sized = hasattr(type(value), "__len__") and not isinstance(value, str | bytes | Mapping)
    return is_sized and getattr(value, "ndim", 1) == 1


def mutated(frame: Frame, verb: str, values: Mapping[str, Any]) -> Frame:
    names, terms = dict.fromkeys(frame.names), []
    for name, value in values.items():
        if name in frame.groups:
            raise Error(f"{verb} cannot change {name!r}, which the table is grouped by; ungroup it")
        if _is_sequence(value):
            if not isinstance(frame, MemoryFrame):
                raise Error(f"{verb} cannot add {name!r} to a table in a database; collect() it")
            value = Value({"values": value})
        terms.append(Term(verb, name, value, names))
        names[name] = None
    return frame.mutate(terms) if terms else frame


def with_names(frame: Frame, new_names: Mapping[str, str]) -> Frame:
    """Old names to new. The groups are always kept."""
    kept = {name: name for name in frame.groups if name not in new_names} | dict(new_names)
    columns = {new: old for old, new in kept.items()}
    if len(columns) < len(kept):
        names = list(kept.values())
        raise Error(f"two columns would be named {max(names, key=names.count)!r}")
    return frame.select(columns)


def _with_keys(
    frame: Frame, verb: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Frame, list[str]]:
    """Makes those that are expressions into columns, and gives the names of all."""
    args = [each for arg in args for each in (arg if isinstance(arg, list | tuple) else [arg])]
    computed = {_name_of(arg): arg for arg in args if plain_name(arg) is None} | dict(kwargs)
    for arg in args:
        if (name := plain_name(arg)) is not None and name not in frame.names:
            Term(verb, None, arg if callable(arg) else _by_name(arg), frame.names)
    return mutated(frame, verb, computed), [*map(_name_of, args), *kwargs]


def _regrouped(frame: Frame, *names: str) -> Frame:
    return frame.regroup(list(dict.fromkeys(names)))


@verb
def select(data: Any, /, *columns: Any, **renamed: Any) -> Any:
    """Takes names, `-_.x`, `_["a":"c"]`, `_.startswith("x")`, and `new=_.old`."""
    frame = frame_of(data)
    chosen = selected(columns, frame.names)
    chosen |= {column_name(old, frame.names): new for new, old in renamed.items()}
    return with_names(frame, chosen).result()


@verb
def rename(data: Any, /, **renamed: Any) -> Any:
    frame = frame_of(data)
    changed = {column_name(old, frame.names): new for new, old in renamed.items()}
    return with_names(frame, {name: name for name in frame.names} | changed).result()


@verb
def mutate(data: Any, /, **columns: Any) -> Any:
    return mutated(frame_of(data), "mutate", columns).result()


@verb
def transmute(data: Any, /, *kept: Any, **columns: Any) -> Any:
    frame, names = _with_keys(frame_of(data), "transmute", kept, columns)
    return with_names(frame, {name: name for name in names}).result()


@verb
def filter(data: Any, /, *conditions: Any) -> Any:
    """Keeps the rows for which every condition is true."""
    frame = frame_of(data)
    return frame.filter([Term("filter", None, each, frame.names) for each in conditions]).result()


def _summary_tree(
    tree: Tree, frame: Frame, earlier: Mapping[str, Tree], on_rows: bool = False
) -> Tree:
    """Within an aggregate, a name means the table's column if there is one, else the summary."""
    if (name := tree.get("column")) is not None:
        if name in earlier and not (on_rows and name in frame.names):
            return earlier[name]
        is_key = name in frame.groups and not on_rows
        return op("nth", Value(tree), index=0, any_row=True).tree if is_key else tree
    if "args" not in tree:
        return tree
    on_rows = on_rows or LEVELS.get(tree.get("op", "")) != "row"
    return tree | {"args": [_summary_tree(arg, frame, earlier, on_rows) for arg in tree["args"]]}


def _summarized(frame: Frame, verb: str, summaries: Mapping[str, Any]) -> Frame:
    terms: list[Term] = []
    earlier: dict[str, Tree] = {}
    for name, value in summaries.items():
        if name in frame.groups:
            raise Error(f"{verb} cannot make {name!r}, which the table is grouped by")
        terms.append(term := Term(verb, name, value, dict.fromkeys([*frame.names, *earlier])))
        earlier[name] = term.tree = _summary_tree(term.tree, frame, earlier)
    if not (terms or frame.groups):
        raise Error(f"{verb} needs a summary, or groups")
    return frame.summarize(terms)


@verb
def summarize(data: Any, /, **summaries: Any) -> Any:
    """One row for each group, in the order of the keys, and no longer grouped."""
    return _summarized(frame_of(data), "summarize", summaries).result()


def _arranged(frame: Frame, keys: Sequence[Any]) -> Frame:
    ordered = []
    for key in keys:
        term = Term("arrange", None, _by_name(key), frame.names)
        value, descending = sort_key(Value(term.tree))
        term.tree = value.tree
        ordered.append((term, descending))
    return frame.arrange(ordered) if ordered else frame


@verb
def arrange(data: Any, /, *keys: Any) -> Any:
    """Sorts the whole table, stably and with nulls last. `-_.x` or `desc(_.x)` descends."""
    return _arranged(frame_of(data), keys).result()


@verb
def distinct(data: Any, /, *keys: Any, _keep_all: bool = False, **computed: Any) -> Any:
    """The first row of each combination. Other columns go, unless `_keep_all`."""
    frame, names = _with_keys(frame_of(data), "distinct", keys, computed)
    names = list(dict.fromkeys([*frame.groups, *names])) if names else frame.names
    if not _keep_all and names != frame.names:
        frame = with_names(frame, {name: name for name in names})
    return frame.distinct(names).result()


def _tally(frame: Frame, wt: Any, name: str | None, taken: Sequence[str]) -> tuple[str, Any]:
    if name is None:
        name = "n"
        while name in taken:
            name += "n"
    return name, op("size") if wt is None else Value(
        Term("count", "wt", _by_name(wt), frame.names).tree
    ).sum()


@verb
def count(
    data: Any,
    /,
    *keys: Any,
    wt: Any = None,
    sort: bool = False,
    name: str | None = None,
    **computed: Any,
) -> Any:
    """The rows, or the sum of `wt`, for each combination. `sort` puts the largest first."""
    frame, names = _with_keys(frame_of(data), "count", keys, computed)
    frame = _regrouped(frame, *frame.groups, *names)
    name, tally = _tally(frame, wt, name, frame.groups)
    frame = _summarized(frame, "count", {name: tally})
    return (_arranged(frame, [-Value({"column": name})]) if sort else frame).result()


@verb
def add_count(
    data: Any,
    /,
    *keys: Any,
    wt: Any = None,
    sort: bool = False,
    name: str | None = None,
    **computed: Any,
) -> Any:
    """As `count`, as a column beside the others."""
    frame, names = _with_keys(frame_of(data), "add_count", keys, computed)
    name, tally = _tally(frame, wt, name, frame.names)
    counted = mutated(_regrouped(frame, *frame.groups, *names), "add_count", {name: tally})
    frame = counted.regroup(frame.groups)
    return (_arranged(frame, [-Value({"column": name})]) if sort else frame).result()


@verb
def head(data: Any, /, n: int = 5) -> Any:
    """The first rows, or the first of each group."""
    frame = frame_of(data)
    if not (isinstance(n, int) and n >= 0):
        raise Error(f"head takes a whole number from 0, and not {n!r}")
    if frame.groups:
        return frame.filter([Term("head", None, op("row_number") <= n, ())]).result()
    return frame.head(n).result()


@verb
def group_by(data: Any, /, *keys: Any, add: bool = False, **computed: Any) -> Any:
    frame = frame_of(data)
    kept = frame.groups if add else ()
    frame, names = _with_keys(frame.regroup(()), "group_by", keys, computed)
    return _regrouped(frame, *kept, *names).result()


@verb
def ungroup(data: Any, /) -> Any:
    return frame_of(data).regroup(()).result()


@verb
def collect(data: Any, /, kind: str | None = None) -> Any:
    """Runs a query, and gives a pandas frame, or the `kind`: arrow, polars, or on Spark spark."""
    return frame_of(data).collect(kind)


@verb
def show_query(data: Any, /) -> Any:
    """Prints the SQL and its bound values, and hands the table on."""
    frame: Any = frame_of(data)
    print(
        frame.query_text()
        if hasattr(frame, "query_text")
        else "This table is in memory, and has no query."
    )
    return data
