"""Filters of PyArrow and Polars in the language of `where`. Each library keeps its tree private, so it is read from
the form in which it is pickled, and whatever is not known there is left to that library."""

import ctypes
import datetime
import io
import json
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from nilas._ffi import quote

_ARROW_SIGNS = {
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_ARROW_TESTS = {"is_null": "IS NULL", "is_valid": "IS NOT NULL", "is_nan": "= 'NaN'"}
_ARROW_JOINS = {"and_kleene": "AND", "or_kleene": "OR"}
_POLARS_SIGNS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_POLARS_TESTS = {"IsNull": "IS NULL", "IsNotNull": "IS NOT NULL", "IsNan": "= 'NaN'"}
_POLARS_JOINS = {"And": "AND", "LogicalAnd": "AND", "Or": "OR", "LogicalOr": "OR"}
_POLARS_ENDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}


class _Untranslatable(Exception):
    pass


_UNKNOWN_FORM = (_Untranslatable, LookupError, TypeError, ValueError, RecursionError, pa.ArrowException)


_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NANOS_IN_A_DAY = 86_400 * 10**9
_DAYS_IN_400_YEARS = 146_097


def text_of(value: str) -> str:
    if "\0" in value:
        raise _Untranslatable
    return "'" + value.replace("'", "''") + "'"


def _day(days: int) -> str:
    """Of any year, since DuckDB's `infinity` is the last day that its type can hold."""
    cycles, days = divmod(days, _DAYS_IN_400_YEARS)
    day = datetime.date(1970, 1, 1) + datetime.timedelta(days)
    year = day.year + 400 * cycles
    return f"{year:{'04' if 0 <= year <= 9999 else '+05'}}-{day:%m-%d}"


def _time(nanos: int) -> str:
    """DuckDB's 24:00 is after every time in microseconds, and so is the day's last nanosecond."""
    return str(pa.scalar(min(nanos, _NANOS_IN_A_DAY - 1), pa.time64("ns")).cast(pa.string()))


def _literal(scalar: Any) -> str:
    kind = scalar.type
    if not scalar.is_valid or pa.types.is_nested(kind) or pa.types.is_duration(kind):
        raise _Untranslatable
    if pa.types.is_timestamp(kind):
        days, nanos = divmod(scalar.value * _NANOS[kind.unit], _NANOS_IN_A_DAY)
        return text_of(f"{_day(days)} {_time(nanos)}")
    if pa.types.is_date32(kind):
        return text_of(_day(scalar.value))
    if pa.types.is_time(kind):
        return text_of(_time(scalar.value * _NANOS[kind.unit]))
    value = scalar.as_py()
    if isinstance(value, str) and "\0" in value:
        value = value.encode()
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, float) and not math.isfinite(value):
        return text_of(json.dumps(value))
    if isinstance(value, str):
        return text_of(value)
    if pa.types.is_decimal(kind):
        return f"{value:f}"
    if isinstance(value, (int, float)):
        return repr(value)
    raise _Untranslatable


def _listed(values: Any) -> str:
    return f"IN ({', '.join(map(_literal, values))})"


def _joined(left: str, join: str, right: str, within: str | None) -> str:
    """A chain gets one pair of brackets, since they may nest only so deep."""
    return f"{left} {join} {right}" if join == within else f"({left} {join} {right})"


def _metadata(schema: Any) -> Iterator[tuple[str, str]]:
    """All pairs in their order, which `schema.metadata` loses where keys repeat."""
    capsule = schema.__arrow_c_schema__()
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_schema")
    _format, _name, at = (ctypes.c_void_p * 3).from_address(address)
    if not at:
        return

    def take(size: int) -> bytes:
        nonlocal at
        at += size
        return ctypes.string_at(at - size, size)

    def number() -> int:
        return int(struct.unpack("i", take(4))[0])

    for _ in range(number()):
        yield take(number()).decode(), take(number()).decode()


class _ArrowReader:
    """The tree is a list of words in prefix order, some of which point to the cells of one row."""

    def __init__(self, expression: Any) -> None:
        self._cells = pa.ipc.open_file(expression.__reduce__()[1][0]).get_batch(0)
        self._words = list(_metadata(self._cells.schema))[::-1]

    def _take(self, wanted: str) -> str:
        key, value = self._words.pop()
        if key != wanted:
            raise _Untranslatable
        return value

    def _cell(self, wanted: str) -> Any:
        return self._cells.column(int(self._take(wanted)))[0]

    def _column(self) -> str:
        depth = int(self._take("nested_field_ref")) if self._words[-1][0] == "nested_field_ref" else 1
        return ".".join(quote(self._take("field_ref")) for _ in range(depth))

    def condition(self, within: str | None = None) -> str:
        if self._words[-1][0] == "literal":
            return _literal(self._cell("literal"))
        name = self._take("call")
        if name in _ARROW_JOINS:
            join = _ARROW_JOINS[name]
            text = _joined(self.condition(join), join, self.condition(join), within)
        elif name == "invert":
            text = f"NOT ({self.condition()})"
        elif name in _ARROW_SIGNS:
            text = f"{self._column()} {_ARROW_SIGNS[name]} {_literal(self._cell('literal'))}"
        elif name == "is_in":
            column = self._column()
            text = f"({column} IS NOT NULL AND {column} {_listed(self._cell('options')['value_set'].values)})"
        else:
            text = f"{self._column()} {_ARROW_TESTS[name]}"
            if name == "is_null" and self._cell("options")["nan_is_null"].as_py():
                raise _Untranslatable
        self._take("end")
        return text


def of_arrow(expression: Any) -> str | None:
    """The same filter, with NaN in SQL's order; or None."""
    try:
        return _ArrowReader(expression).condition()
    except _UNKNOWN_FORM:
        return None


class _PolarsReader:
    def __init__(self, schema: Any) -> None:
        self._schema = schema

    def _column(self, node: Any) -> tuple[str, Any]:
        """Its name and its type."""
        if "Column" in node:
            return quote(node["Column"]), self._schema[node["Column"]]
        (parent,) = node["Function"]["input"]
        member = node["Function"]["function"]["StructExpr"]["FieldByName"]
        name, kind = self._column(parent)
        return f"{name}.{quote(member)}", kind.to_schema()[member]

    def _values(self, node: Any, kind: Any, *, listed: bool = False) -> Any:
        """Only those that Polars compares with a column of this type as they are."""
        import polars

        if "Literal" not in node:
            raise _Untranslatable
        try:
            values = polars.select(
                polars.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")
            ).to_series()
        except polars.exceptions.PolarsError:
            raise _Untranslatable from None
        if len(values) != 1:
            raise _Untranslatable
        values = values[0] if listed else values
        exact = [
            one.is_integer() or one.is_decimal() for one in (kind, getattr(values, "dtype", polars.Null))
        ]
        if not isinstance(values, polars.Series) or not (values.dtype == kind or all(exact)):
            raise _Untranslatable
        return values.to_arrow()

    def _comparison(self, column: Any, sign: str, value: Any) -> str:
        name, kind = self._column(column)
        return f"{name} {sign} {_literal(self._values(value, kind)[0])}"

    def _call(self, function: Any, inputs: Sequence[Any]) -> str:
        test = function.get("Boolean")
        if test == "Not":
            return f"NOT ({self.condition(inputs[0])})"
        name, kind = self._column(inputs[0])
        if function == {"StringExpr": "StartsWith"}:
            start = self._values(inputs[1], kind)[0].as_py() + ""
            pattern = "".join("!" + letter if letter in "!%_" else letter for letter in start)
            return f"{name} LIKE {text_of(pattern + '%')} ESCAPE '!'"
        if test == {"IsIn": {"nulls_equal": False}}:
            return f"{name} {_listed(self._values(inputs[1], kind, listed=True).drop_null())}"
        if isinstance(test, dict):
            signs = _POLARS_ENDS[test["IsBetween"]["closed"]]
            low, high = (self._comparison(inputs[0], signs[end], inputs[end + 1]) for end in range(2))
            return f"({low} AND {high})"
        return f"{name} {_POLARS_TESTS[test]}"

    def condition(self, node: Any, within: str | None = None) -> str:
        import polars

        if "BinaryExpr" in node:
            left, name, right = (node["BinaryExpr"][part] for part in ("left", "op", "right"))
            if join := _POLARS_JOINS.get(name):
                return _joined(self.condition(left, join), join, self.condition(right, join), within)
            return self._comparison(left, _POLARS_SIGNS[name], right)
        if "Function" in node and "StructExpr" not in node["Function"]["function"]:
            return self._call(node["Function"]["function"], node["Function"]["input"])
        name, kind = self._column(node)
        if kind != polars.Boolean:
            raise _Untranslatable
        return name

    def conjuncts(self, node: Any) -> Iterator[str]:
        """Those that translate."""
        join = node.get("BinaryExpr", {}) if isinstance(node, dict) else {}
        if _POLARS_JOINS.get(join.get("op", "")) == "AND":
            yield from self.conjuncts(join["left"])
            yield from self.conjuncts(join["right"])
            return
        try:
            yield self.condition(node)
        except (*_UNKNOWN_FORM, AttributeError):
            return


def of_polars(expression: Any, schema: Any) -> str | None:
    """A filter that is true wherever `expression` is, and perhaps elsewhere; or None."""
    import polars

    try:
        tree = json.loads(expression.meta.serialize(format="json"))
        return " AND ".join(_PolarsReader(schema).conjuncts(tree)) or None
    except (*_UNKNOWN_FORM, ImportError, polars.exceptions.PolarsError):
        return None
