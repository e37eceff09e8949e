"""Tables that pandas' `to_json` writes as one JSON object, other than a row for each key."""

from typing import Any

from jev_calibration.sources.batch import KEY, Column, by_position


def table_rows(members: dict[str, Any], known: set[str]) -> Column | None:
    """The rows of such a table, or None if the object is none. `known` are names of fields."""
    match members:
        case {"schema": {"fields": list()}, "data": [*rows]} if _all(rows, dict):
            return rows
        case {"columns": [*names], "data": [*rows]} if _all(rows, list):
            index = members.get("index")
            if set(map(len, rows)) <= {len(names)}:
                named = [dict(zip(map(str, names), row, strict=True)) for row in rows]
                return _keyed(named, index) if isinstance(index, list) else named
    return _from_columns(members, known)


def _from_columns(members: dict[str, Any], known: set[str]) -> Column | None:
    listed = _all(list(members.values()), list)
    columns = [by_position(column) if listed else column for column in members.values()]
    if not _all(columns, dict) or any(column.keys() != columns[0].keys() for column in columns):
        return None
    index = list(columns[0])
    if not any(map(_holds_scalars, columns)) or not known.isdisjoint(index):
        return None
    numbered = not listed and len(index) > len(columns) > 1 and all(map(str.isdecimal, index))
    if known.isdisjoint(members) and not numbered:
        return None
    rows = [
        {name: column[key] for name, column in zip(members, columns, strict=True)} for key in index
    ]
    return rows if listed else _keyed(rows, index)


def _keyed(rows: Column, index: Column) -> Column | None:
    if len(rows) != len(index):
        return None
    return [row | {KEY: key} for row, key in zip(rows, index, strict=True)]


def _all(values: Column, kind: type) -> bool:
    return set(map(type, values)) <= {kind}


def _holds_scalars(column: dict[str, Any]) -> bool:
    return {dict, list}.isdisjoint(map(type, column.values()))
