"""What each tool takes. A model reads these docstrings and descriptions."""

from __future__ import annotations

import difflib
import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StrictInt,
    ValidationError,
)

from cogstate_redis import (
    CognitiveStateUpdate,
    FailedAttempt,
    Hypothesis,
    InvalidInput,
    MentalModel,
    OpenQuestion,
)

_MOST_FAULTS = 5

StateId = Annotated[str, Field(description="The state's id, such as a task's name.")]
Workspace = Annotated[str, Field(description="The workspace, such as a repository's name.")]
PageToken = Annotated[
    str | None,
    Field(description="The next_page of a cut reply. Keep the other arguments as they were."),
]
Key = Annotated[
    str | None,
    Field(description="A unique name for this write. Repeating the call with it writes nothing."),
]
Kind = Literal["hypothesis", "mental_model", "open_question", "failed_attempt"]
_KINDS = get_args(Kind)
Entry = Annotated[
    Hypothesis | MentalModel | OpenQuestion | FailedAttempt, Field(discriminator="kind")
]
# Shown as the update model, but checked by the store, whose errors suggest the nearest field.
Update = Annotated[
    dict[str, Any],
    GetPydanticSchema(
        get_pydantic_json_schema=lambda _, handler: handler(
            CognitiveStateUpdate.__pydantic_core_schema__
        )
    ),
]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Self:
        """Null means absent, since some models fill in every argument."""
        for name in given:
            if name not in cls.model_fields:
                nearest = difflib.get_close_matches(name[:100], cls.model_fields, n=1)
                hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
                raise InvalidInput(
                    f"there is no argument {name!r:.60}. {hint}"
                    f"The arguments are: {', '.join(cls.model_fields)}"
                )
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc'])):.120}: {fault['msg']:.240}"
                if fault["type"] != "union_tag_not_found"
                else f"entries.{fault['loc'][-1]}: needs a kind, one of {', '.join(_KINDS)}"
                for fault in error.errors()
            ]
            if len(faults) > _MOST_FAULTS:
                faults[_MOST_FAULTS:] = [f"and {len(faults) - _MOST_FAULTS} more"]
            raise InvalidInput("; ".join(faults)) from error

    @classmethod
    def input_schema(cls) -> dict[str, Any]:
        """The JSON Schema, without the references and null unions that some clients refuse."""
        schema = cls.model_json_schema()
        del schema["description"]
        plain: dict[str, Any] = _simplify(schema, schema.pop("$defs", {}))
        return plain


def _simplify(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_simplify(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    node = {k: v for k, v in node.items() if k not in ("title", "discriminator") and v is not None}
    if reference := node.pop("$ref", None):
        model = definitions[reference.rpartition("/")[2]]
        # Past its first sentence, a model's docstring speaks to Python programmers.
        about = re.split(r"(?<=\.)\s", model.get("description", ""))[0]
        return _simplify(model | {"description": about} | node, definitions)
    if choices := node.pop("anyOf", None) or node.pop("oneOf", None):
        choices = [choice for choice in choices if choice != {"type": "null"}]
        if len(choices) == 1:
            return _simplify(choices[0] | node, definitions)
        node["anyOf"] = choices
    if "const" in node:
        return {"type": node["type"], "enum": [node["const"]]}
    if "const" in node.get("properties", {}).get("kind", {}):
        node["required"] = ["kind", *node["required"]]
    return {key: _simplify(value, definitions) for key, value in node.items()}


class ListObjects(Arguments):
    """List the ids of the shared states and thinking workspaces that exist."""

    page: PageToken = None


class ReadState(Arguments):
    """Read the state that agents share for a task: plan, notes, outputs, failures and signals.

    Returns its value, version and cursor. Keep the cursor, and later call read_changes with it
    instead of reading everything again. A state that nobody has written is at version 0.
    In a large state, long fields are shortened and named under "shortened".
    """

    id: StateId
    field: str | None = Field(None, description="Read this field alone, in full, page by page.")
    page: PageToken = None


class UpdateState(Arguments):
    """Merge a change into a shared state, creating it if needed. Send only what is new.

    The update applies whole or not at all, and other agents' concurrent updates are kept.
    Example: {"id": "task-42", "update": {"working_notes": [{"content": "The cache is stale"}]}}.
    Returns the new version and cursor. To follow other agents, use the cursor of your last read,
    not this one.
    """

    id: StateId
    update: Update = Field(
        description="Absent fields stay as they are. Lists are appended to, stream_outputs is "
        "merged by key, and other values overwrite. A replace_* list overwrites its whole list."
    )
    based_on: str | None = Field(
        None,
        description="The cursor at which you read the state. Give it with any replace_* list, "
        "after reading that field in full: items added since then are kept. The update is "
        "refused if something else that it overwrites has changed.",
    )
    expected_version: StrictInt | None = Field(
        None, ge=0, description="Write only if the state is still at this version."
    )
    key: Key = None


class ReadChanges(Arguments):
    """See what agents changed in a state or a workspace after a cursor, oldest first.

    Each change has its version, author, time and operations. Pass the reply's cursor as after
    in your next call: nothing is skipped or repeated.
    """

    id: str = Field(description="The state's id, or the workspace.")
    after: str | StrictInt = Field(
        description='A cursor from an earlier reply, a version, or "oldest" for all that is kept.'
    )
    kind: Literal["state", "thinking"] = "state"
    wait_seconds: float = Field(
        0, ge=0, le=30, description="How long to wait for a change if there is none yet."
    )
    page: PageToken = None


class RecordThinking(Arguments):
    """Save what you worked out about code, for other agents and for later.

    Record hypotheses, mental models, open questions and failed attempts, each about qualified
    names (qname, symbols) such as app.cache.get. Recording the same kind, subject and text again
    updates that entry. To retire entries, put their ids in a new entry's supersedes.
    Returns the ids, in order.
    """

    workspace: Workspace
    entries: list[Entry] = Field(min_length=1, max_length=50)
    key: Key = None


class GatherThinking(Arguments):
    """Fetch what agents already thought and tried about some code. Call it before you start.

    Returns the entries and a summary, which leaves out zeros. If nothing surfaces, the summary
    says why: by_kind_dropped counts what your filters hid, and entries_in_workspace means that
    there are entries, but only under other names.
    """

    workspace: Workspace
    qnames: list[str] = Field(description="Exact qualified names, such as app.cache.get.")
    min_confidence: float = Field(0.3, ge=0, le=1, description="Hides weaker hypotheses.")
    kinds: list[Kind] | None = Field(None, description="Only these kinds. By default, all.")
    page: PageToken = None
