"""`jev-calibration schema`."""

import json
from argparse import Namespace

from jev_calibration.checks.table import metric_table
from jev_calibration.contract.schema import contract_schema


def schema_text() -> str:
    return json.dumps(contract_schema(metric_table()), indent=2) + "\n"


def run(options: Namespace) -> int:
    print(schema_text(), end="")
    return 0
