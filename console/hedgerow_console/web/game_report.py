"""A solved game as one HTML file that opens offline."""

from pathlib import Path

import msgspec

from hedgerow.games.requests import GameResult
from hedgerow_console.terminal import games
from hedgerow_console.web.page import report_page

_PAIRS_SHOWN = 200


def write_game_report(target: Path, title: str, result: GameResult) -> None:
    document = {
        "title": title,
        "answer": msgspec.structs.replace(result, joint=None, equilibria=None),
        "headline": games.headline(result),
        "meaning": " ".join(filter(None, [games.meaning(result), games.others_remark(result)])),
        "joint": games.joint_play(result, _PAIRS_SHOWN) if result.joint else None,
        "least": games.LEAST_PLAYED,
        "facts": games.facts(result),
        "equilibria": games.equilibria_table(result),
    }
    target.write_text(report_page(title, document, "game"), encoding="utf-8")
