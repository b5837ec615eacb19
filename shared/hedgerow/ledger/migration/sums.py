"""Works out, from the history, the sums that format 1 did not keep."""

from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.scores import SCALED
from hedgerow.ledger.rebuild.rescore import rescore, take_key_sums
from hedgerow.ledger.store import Store


def fill_sums(store: Store) -> None:
    """Set each key's sums, the scale-free ones and the quantiles' coverage.

    The store must be loaded whole. Rounds that the history has forgotten are not in these sums.
    """
    learners, start = store.learners, int(store.history.log["tail"])
    scorer = Learners(store.settings, learners.labels, store.custom_loss)
    rescore(scorer, store, start, start)
    take_key_sums(learners, scorer, len(store.symbols.keys))
    for name in (*SCALED, *("intervals", "covered") * (store.settings.kind == "quantiles")):
        learners.learning.scores.overall[name] = scorer.learning.scores.overall[name]
    learners.scores.changed[:] = True
