"""The JSON Schema of a job file."""

from pathlib import Path
from typing import Any

from .loading import load_analysis


def job_schema(analysis: str) -> dict[str, Any]:
    schema = load_analysis(analysis, Path.cwd())[0].settings.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
