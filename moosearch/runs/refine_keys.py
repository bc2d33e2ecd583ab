"""The key ``refine`` of a comparison, which has its algorithms search on the real model's KL."""

from typing import Any

from pydantic import model_validator

from moosearch.inputs.schema import Schema, Text


class RefineKeys(Schema):
    """What the KL is measured with. The keys are the arguments of `refine`, and a lone path is the text."""

    text: Text
    tokens: int | None = None
    weights: Text | None = None
    imatrix: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_lone_path(cls, value: Any) -> Any:
        return {"text": value} if isinstance(value, str) else value
