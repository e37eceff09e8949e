"""Dicts and lists as Python prints them, which is how pandas writes them into a CSV cell."""

import ast
import json
import re
import warnings

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[-+\w.]+\(?|\S""")
_NUMPY_CALL = re.compile(r"(?:np\.\w+|array)\(")
_WORDS = {"nan": "None", "np.True_": "True", "np.False_": "False"}


def literal_as_json(text: str) -> str:
    """Raises ValueError if the text is no literal."""
    tokens = ["("]
    for token in _TOKEN.findall(text):
        # NumPy prints an array with no commas, where Python would join two strings into one.
        if tokens[-1] not in "([{,:" and token not in ")]},:":
            tokens.append(",")
        tokens.append("(" if _NUMPY_CALL.fullmatch(token) else _WORDS.get(token, token))
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval("".join(tokens[1:]))
        if isinstance(value, dict | list):
            return json.dumps(value)
    except (SyntaxError, TypeError, MemoryError):
        pass
    raise ValueError("not a dict or a list")
