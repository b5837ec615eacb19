"""Brings in a backtest and relearns, all at once. The service does the same by a job."""

from hedgerow.errors import InputError
from hedgerow.ledger.archive.life import settled_in
from hedgerow.ledger.backtests import add_backtest
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import finish
from hedgerow.schema.changes import Add
from hedgerow.schema.control import all_added, check_backtest
from hedgerow.schema.schedule import prediction_blocks
from hedgerow.schema.table import Table


def add_and_relearn(ledger: Ledger, table: Table) -> Add:
    store = ledger.store
    check_backtest(store.settings)
    if (
        settled_in(store).rounds + store.sealed.numbers["forgotten"]
        < store.learners.totals["rounds"]
    ):
        raise InputError("relearning would lose the rounds that have no name; name every round")
    name = f"backtest {len(store.change_log.last())}"
    added = all_added([add_backtest(ledger, block, 0, name) for block in prediction_blocks(table)])
    finish(store, Relearner(store, store.settings))
    return added
