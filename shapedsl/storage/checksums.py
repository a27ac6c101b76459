"""The checksum of a saved fit. It shows accidents and casual edits; it is no signature."""

import hashlib
import json
from collections.abc import Mapping


def checksum(document: Mapping[str, object]) -> str:
    """Of the content, so that indentation, line endings and the order of keys do not matter."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode('ascii')).hexdigest()}"
