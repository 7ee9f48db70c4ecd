"""The JSON Schema of a job file."""

from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ..own_processor.job import ProcessorJob
from .help_text import help_texts
from .loading import PROCESSOR, load_analysis


class _AsPeopleWrite(GenerateJsonSchema):
    """An editor must not underline the short forms that a job file accepts."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """A year is text, but is written without quotes."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """One word may stand for a list."""
        whole = super().function_before_schema(schema)
        return {"anyOf": [whole, {"type": "string"}]} if whole.get("type") == "array" else whole

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Or for a section, as in `pairing: learned`. Each of its keys gets its help text."""
        whole = super().model_schema(schema)
        for key, text in help_texts(schema["cls"]).items():
            if key in whole.get("properties", ()):
                whole["properties"][key]["description"] = text
        return whole | {"type": ["object", "string"]} if schema["schema"]["type"] == "function-before" else whole


def job_schema(analysis: str) -> dict[str, Any]:
    settings = ProcessorJob if analysis == PROCESSOR else load_analysis(analysis, Path.cwd()).settings
    return {"$schema": _AsPeopleWrite.schema_dialect, **settings.model_json_schema(schema_generator=_AsPeopleWrite)}
