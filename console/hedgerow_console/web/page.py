"""Puts the scripts and styles into one HTML document that fetches nothing from elsewhere."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from itertools import starmap
from urllib.parse import quote

import msgspec

from hedgerow.views.wording import PAGE_WORDING

# Browsers refuse modules from a file on disk, so these are plain scripts that share one scope.
_SHARED = (
    "dom",
    "format",
    "frame",
    "address",
    "colours",
    "chart",
    "verdict",
    "curves",
    "picker",
    "forecast_lines",
    "forecasts",
    "breakdown",
    "experts",
    "changes",
    "groups",
    "calibration",
    "events",
    "task",
    "comparison",
    "stored",
)
_LIVE = (
    *("api", "token", "health", "overview", "jobs", "job_screen"),
    *("expert_dialog", "task_screen", "live"),
)


def live_page() -> str:
    return _page("Hedgerow", _LIVE, "'self'")


def report_page(title: str, document: object, script: str) -> str:
    return _page(title, (script,), "'none'", report=document)


def _page(title: str, scripts: tuple[str, ...], may_fetch: str, **documents: object) -> str:
    """A script reads each document with `embedded(name)`. Every page also gets the wording."""
    data = "\n".join(starmap(_json_element, {"wording": PAGE_WORDING, **documents}.items()))
    library = f"/*\n{_read('vendor/uPlot.LICENSE')}*/\n{_read('vendor/uPlot.iife.min.js')}"
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SHARED + scripts)])
    style = _read("vendor/uPlot.min.css") + _read("style.css")
    policy = (
        f"default-src 'none'; script-src {_digest(library)} {_digest(script)};"
        f" style-src {_digest(style)}; img-src data:; connect-src {may_fetch};"
        " base-uri 'none'; form-action 'none'"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{escape(title)}</title>
<link rel="icon" href="data:image/svg+xml,{quote(_read("icon.svg"))}">
<style>{style}</style>
</head>
<body>
<noscript>This page draws its charts with JavaScript, which is switched off.</noscript>
{data}
<script>{library}</script>
<script>{script}</script>
</body>
</html>
"""


def _json_element(name: str, document: object) -> str:
    text = msgspec.json.encode(document).decode().replace("<", "\\u003c")  # < could end it.
    return f'<script type="application/json" id="{name}">{text}</script>'


def _read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
