"""`python -m include.meter`: prints the consumption summary of the periods that are done."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from .display import print_json, print_tables
from .errors import MeterError
from .report import build_report
from .settings import Settings
from .store import Store

PIPELINE_FILE = Path("dags/meter.yaml")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m include.meter", description="Print the consumption summary of the periods that are done."
    )
    parser.add_argument("output", nargs="?", type=Path, help=f"the output folder (default: as in {PIPELINE_FILE})")
    parser.add_argument("--tenant", help="whose results to print, if the pipeline has tenants")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    args = parser.parse_args(argv)
    try:
        report = build_report(Store(args.output or _configured_output(args.tenant), args.tenant))
    except MeterError as error:
        print(error, file=sys.stderr)
        return 1
    if args.json:
        print_json(report)
    else:
        print_tables(report)
    return 0


def _configured_output(tenant: str | None) -> Path:
    try:
        pipeline = yaml.safe_load(PIPELINE_FILE.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise MeterError(
            f"Cannot read {PIPELINE_FILE}: {error}. Run this from the project's root, or name the output folder."
        ) from None
    params = _section(pipeline, "params") | _section(pipeline, "tenants", tenant, "params")
    return Settings.from_params(params).output


def _section(document: object, *keys: str | None) -> dict[str, object]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


if __name__ == "__main__":
    sys.exit(main())
