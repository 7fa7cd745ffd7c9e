"""Tenants from a CSV file: a `tenant` column, tenant keys as columns, and any other column as a param."""

import re

from pydantic import TypeAdapter, ValidationError

from aftershock.spec.csv_table import read_table
from aftershock.spec.fields import Name
from aftershock.spec.problems import Place, PlacedError
from aftershock.spec.schema import TenantSpec
from aftershock.spec.validation import describe
from aftershock.spec.yaml_tree import schema_key

_KEYS = ("deadline", "weight", "start", "end", "skip")


def read_tenants(file: str, text: str) -> dict[str, TenantSpec]:
    rows, header = read_table(file, text, ["tenant"])
    name_of = TypeAdapter[str](Name)
    tenants: dict[str, TenantSpec] = {}
    lines: dict[str, int] = {}
    for line, row in rows:
        place = Place(file, line)
        if any(row[len(header) :]):
            raise PlacedError(
                place, "This row has more values than the header. Quote a value that holds the separator."
            )
        cells = {column: cell for column, cell in zip(header, row, strict=False) if column and cell}
        keys = {
            schema_key(column): cells.pop(column) for column in list(cells) if schema_key(column) in ("tenant", *_KEYS)
        }
        skip = re.findall(r"[^\s,;|]+", keys.pop("skip", ""))
        try:
            name = name_of.validate_python(keys.pop("tenant", ""))
            tenant = TenantSpec.model_validate({**keys, "skip": skip, "params": cells})
        except ValidationError as failure:
            raise PlacedError(place, describe(TenantSpec, failure.errors()[0])) from None
        if name in tenants:
            raise PlacedError(
                place, f"The tenant '{name}' is given twice, at {file}:{lines[name]} and {place}. Keep one."
            )
        tenants[name], lines[name] = tenant, line
    if not tenants:
        raise PlacedError(Place(file), "The file lists no tenants. Add a row under its header.")
    return tenants
