"""Makes an operator's change to a ledger. docs/control.md says the same in words."""

import msgspec

from hedgerow.errors import InputError
from hedgerow.ledger.admission import admit_experts
from hedgerow.ledger.batch import row_batch
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.open_rounds import CLOSED
from hedgerow.ledger.running import run
from hedgerow.ledger.store import Store
from hedgerow.schema.changes import Change, OfExpert, Pause, Pin, Rename, Resume, Retire, Set, Unpin
from hedgerow.schema.control import check_fits, check_known
from hedgerow.schema.events import Tick
from hedgerow.schema.setting_changes import differences, live_settings, with_name
from hedgerow.schema.settings import Settings

_PIN_DIGITS = 12


def apply_change(ledger: Ledger, change: Change, time_ms: int, sender: str = "") -> None:
    """Raises InputError, having changed nothing. One that has nothing to do leaves no record."""
    ledger.add_events([Tick()], time_ms, "")  # Deadlines that have passed come first.
    ledger.run_queue()
    store = ledger.store
    made = _set(store, change) if isinstance(change, Set) else _change_expert(store, change)
    if made:
        store.record(made, sender)
        rows, open = store.open.in_order(), store.open.open
        # A Mixture has handed over the forecast of a round that has no name.
        waiting = (open.rows["state"][rows] != CLOSED) & (open.ids[rows, 0] != 0)
        run(store, row_batch(rows[waiting], expires=False))


def _change_expert(store: Store, change: Change) -> Change | None:
    assert isinstance(change, OfExpert)
    log, settings = store.change_log, store.settings
    name = log.name_of(change.expert)
    change, state, pins = (
        msgspec.structs.replace(change, expert=name),
        log.state_of(name),
        log.pins or {},
    )
    if settings.partitions == 1 and state == "active":  # Another partition may know it.
        check_known(change, store.symbols.experts)
    check_fits(change, store.symbols.experts, pins)
    match change:
        case Rename(_, to) if to != name:
            store.rename(name, to, with_name(settings, name, to))
        case Pause() if state != "paused":
            admit_experts(store, [name])
        case Retire() if state != "retired":
            pass
        case Pin(_, weight) if (state, pins.get(name)) != ("pinned", round(weight, _PIN_DIGITS)):
            admit_experts(store, {name} & {*settings.experts})
            return Pin(name, round(weight, _PIN_DIGITS))
        case Resume() if state in ("paused", "retired"):
            admit_experts(store, {name} & {*settings.experts})
        case Unpin() if state == "pinned":
            pass
        case _:
            return None
    return change


def _set(store: Store, change: Set) -> Set | None:
    before, log = store.settings, store.change_log
    settings = live_settings(before, change.settings)
    experts = tuple(dict.fromkeys(map(log.name_of, settings.experts)))
    classes = _classes(store, settings) if "classes" in change.settings else settings.classes
    settings = msgspec.structs.replace(settings, experts=experts, classes=classes)
    if change.settings.keys() & {"lower", "upper"} and store.symbols.experts:
        settings.check_experts({*store.symbols.experts, *experts})
    if settings == before:
        return None
    try:
        store.settings = settings  # The newcomers must fit the new limits.
        if classes != before.classes:
            store.room.check_labels(len(classes))
        admit_experts(store, [name for name in experts if name not in log.retired])
    finally:
        store.settings = before
    if classes and classes != store.symbols.labels.names:
        store.set_labels(classes)
    store.set_settings(settings)
    return Set(differences(before, settings))


def _classes(store: Store, settings: Settings) -> tuple[str, ...]:
    """The task's own keep their places, by which the history knows an outcome."""
    labels = store.symbols.labels
    if labels.settled and not labels.names and settings.classes:
        raise InputError("the task takes single probabilities, so it can have no classes")
    if not settings.classes and (settings.partitions == 1 or not labels.names):
        return ()
    if missing := [name for name in labels.shown if name not in settings.classes]:
        raise InputError(f"classes can only be added to, and this leaves out {missing[0]!r}")
    return tuple(dict.fromkeys([*labels.shown, *settings.classes]))
