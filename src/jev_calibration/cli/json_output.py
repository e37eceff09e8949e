"""What commands print for `--format json`."""

import json

import msgspec


def print_json(value: object) -> None:
    """In ASCII, which any terminal shows as text. A number that is not finite is null."""
    lenient = json.dumps(msgspec.to_builtins(value, enc_hook=str, str_keys=True))
    plain = json.loads(lenient, parse_constant=lambda _: None)
    # GitHub Actions obeys `##[` anywhere in a line of its log.
    print(json.dumps(plain, indent=1).replace("##[", "#\\u0023["))
