"""A Mixture's ledger as a document, which is also the form that a task is exported in."""

import io
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hedgerow.errors import InputError, StateError
from hedgerow.ledger import checkpoint, task_file
from hedgerow.ledger.archive.manifest import paths_in
from hedgerow.ledger.ledger import Ledger
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.storage.envelope import unseal


class _Format1(msgspec.Struct):
    settings: dict[str, Any]
    parts: dict[str, bytes]


@dataclass
class Saved:
    """What is kept between saves. A task that had an archive brings its files along."""

    parts: dict[str, bytes] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    classes: list[Any] = field(default_factory=list)  # As the caller spelt them.

    def read(self, name: str) -> bytes:
        return self.files[name]

    def ledger(self, settings: Settings, custom_loss: CustomLoss | None) -> Ledger:
        archive = self if self.files else None
        return checkpoint.restore(settings, self.parts, custom_loss, archive=archive)

    def encode(self, ledger: Ledger) -> bytes:
        for upload in ledger.store.uploads():
            self.files |= upload.make()
            upload.stored()
        checkpoint.merge(self.parts, checkpoint.changes(ledger))
        fields = {
            b"settings": ledger.store.settings.as_json(),
            b"summary": msgspec.json.encode(ledger.summary()),
            b"position": b"0-0",
        }
        classes = [name for name in self.classes if type(name) in (bool, int, float)]
        content, file = (
            task_file.TaskFile("", fields, self.parts, [], classes=classes),
            io.BytesIO(),
        )
        task_file.write_task_file(file, content)
        for path in paths_in(self.parts):
            task_file.write_frame(file, self.files[path])
        return file.getvalue()


def decode(document: bytes) -> tuple[Settings, Saved]:
    try:
        if not document.startswith(task_file.START):
            old = msgspec.msgpack.decode(unseal(document), type=_Format1)
            return make_settings(**old.settings), Saved(old.parts)
        content = task_file.read_task_file(file := io.BytesIO(document))
        settings = make_settings(**msgspec.json.decode(content.fields[b"settings"]))
        files = {path: task_file.read_frame(file) for path in paths_in(content.parts)}
    except (ValueError, KeyError) as error:
        raise StateError(f"damaged, or not a saved Mixture or task: {error}") from None
    if content.others:
        raise InputError("the task has partitions, which learn apart; a Mixture can hold only one")
    if content.backlog:
        raise InputError(
            "the task was exported with events that no worker had read;"
            " let one catch up, and export it again"
        )
    return settings, Saved(content.parts, files, content.classes)
