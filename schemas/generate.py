"""Write the JSON Schemas from the pydantic models: `make schemas`."""

import json
from pathlib import Path

from checker.format.header import Certificate
from verifier.gate.manifest import Manifest

FOLDER = Path(__file__).parent


def schemas() -> dict[str, str]:
    """The text of each file, by its name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": json.dumps(dialect | model.model_json_schema(), indent=2) + "\n"
        for name, model in (("certificate", Certificate), ("gate", Manifest))
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        (FOLDER / name).write_bytes(text.encode())
