"""The OpenAPI document, made from the operations and their types."""

import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from hedgerow_console.api.errors import MEANINGS, Problem
from hedgerow_console.api.routing import Operation

_SUCCESSES = {200: "Done.", 201: "Created.", 202: "Redis has it.", 204: "Done."}


def document(operations: Sequence[Operation], *, needs_token: bool) -> dict[str, Any]:
    # msgspec writes all schemas in one go, so each is handed out empty and filled in afterwards.
    wanted: list[tuple[Any, dict[str, Any]]] = []
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        path = re.sub(r":\w+}", "}", operation.path)
        described = _Description(operation, path, wanted).whole()
        if needs_token and not operation.public:
            described["security"] = [{"token": []}]
        paths.setdefault(path, {})[operation.method.lower()] = described
    schemas, components = msgspec.json.schema_components(
        [kind for kind, _ in wanted], ref_template="#/components/schemas/{name}"
    )
    for (_, empty), schema in zip(wanted, schemas, strict=True):
        empty.update(schema)
    schemes = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Hedgerow",
            "version": version("hedgerow"),
            "description": "Create a task, post predictions and outcomes, and read forecasts.",
        },
        "servers": [{"url": "."}],  # Relative to this document, so it has any proxy's prefix.
        "paths": paths,
        "components": {"schemas": components} | (schemes if needs_token else {}),
    }


class _Description:
    def __init__(
        self, operation: Operation, path: str, wanted: list[tuple[Any, dict[str, Any]]]
    ) -> None:
        self._operation, self._path, self._wanted = operation, path, wanted

    def whole(self) -> dict[str, Any]:
        operation, handler = self._operation, self._operation.handler
        summary, _, description = (inspect.getdoc(handler) or "").partition("\n\n")
        whole = {
            "operationId": handler.__name__,
            "tags": [handler.__module__.rpartition(".")[2]],
            "summary": summary,
            "description": f"{description}\n\n{operation.details}".strip(),
            "parameters": self._parameters(),
            "responses": self._responses(),
        }
        if operation.body:
            content = self._json(operation.body, example=operation.example)
            whole["requestBody"] = {"required": True, "content": content}
        return whole

    def _parameters(self) -> list[dict[str, Any]]:
        described = []
        for field in msgspec.structs.fields(self._operation.parameters):
            schema = self._schema(field.type)
            if not field.required:
                schema["default"] = field.default
            place = "path" if f"{{{field.name}}}" in self._path else "query"
            described.append(
                {"name": field.name, "in": place, "required": field.required, "schema": schema}
            )
        for name, kind in self._operation.headers.items():
            described.append({"name": name, "in": "header", "schema": self._schema(kind)})
        return described

    def _responses(self) -> dict[str, Any]:
        operation = self._operation
        responses: dict[str, Any] = {
            str(status): {"description": _SUCCESSES[status]}
            | ({"content": self._json(kind)} if kind else {})
            for status, kind in operation.replies.items()
        }
        if operation.streams:
            responses["200"]["content"]["text/event-stream"] = {}
        errors = {403, 422, *operation.errors}
        errors |= set() if operation.public else {401, 503}
        errors |= {404} if "{" in self._path else set()
        errors |= {413, 415} if operation.body else set()
        for status in sorted(errors):
            responses[str(status)] = {
                "description": MEANINGS[status],
                "content": self._json(Problem),
            }
        return responses

    def _json(self, kind: Any, **extra: object) -> dict[str, Any]:
        return {"application/json": {"schema": self._schema(kind), **extra}}

    def _schema(self, kind: Any) -> dict[str, Any]:
        self._wanted.append((kind, {}))
        return self._wanted[-1][1]
