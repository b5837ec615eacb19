"""A game that is too big to wait for: sending it to a job worker, and solving it there."""

import io
from typing import Any

import msgspec
import numpy as np

from hedgerow.errors import InputError
from hedgerow.games.budget import share_done
from hedgerow.games.payoffs import Matrix, as_matrix, is_sparse
from hedgerow.games.requests import GameRequest, GameResult, solve_request, validate_request
from hedgerow_producer.jobs import Job, start_job
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.jobs.running import JobContext

MOST_BYTES = 256 * 2**20


def start_game_job(
    client: Client, matrix: Any, other: Any = None, request: GameRequest | None = None
) -> Job:
    """`other` is the column player's matrix. The job's result is a `GameResult`."""
    request = request or GameRequest()
    validate_request(request, general=other is not None)
    arrays = _arrays("row", matrix) | ({} if other is None else _arrays("column", other))
    if (size := sum(array.nbytes for array in arrays.values())) > MOST_BYTES:
        raise InputError(
            f"the game takes {size / 2**20:,.0f} MiB, and a job may have {MOST_BYTES // 2**20};"
            " solve it without one"
        )
    np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
    return start_job(client, "game", msgspec.to_builtins(request), data=file.getvalue())


def run(context: JobContext) -> GameResult:
    request = msgspec.convert(context.options, GameRequest)
    done = share_done(request.tolerance)
    return solve_request(
        request, *_matrices(context.data), lambda _, gap: context.progress(done(gap), "solving")
    )


def _matrices(data: bytes) -> tuple[Matrix, Matrix | None]:
    saved = np.load(io.BytesIO(data))

    def matrix(player: str) -> Matrix | None:
        if f"{player}_shape" not in saved:
            return saved.get(player)
        from scipy.sparse import coo_array

        entries = saved[player], saved[f"{player}_places"]
        return coo_array(entries, shape=tuple(saved[f"{player}_shape"]))

    return matrix("row"), matrix("column")


def _arrays(player: str, given: Any) -> dict[str, Any]:
    matrix = as_matrix(given, f"the {player} player's matrix")
    if not is_sparse(matrix):
        return {player: matrix}
    places, shape = np.array(matrix.tocoo().coords), np.array(matrix.shape)
    return {player: matrix.data, f"{player}_places": places, f"{player}_shape": shape}
