"""Runs the shipped alert rules over what real workers served on /metrics."""

import json
import subprocess
from urllib.request import urlopen

import yaml
from prometheus_client.parser import text_string_to_metric_families

from support.helpers import ROOT

RULES = ROOT / "deploy" / "alerts.yml"
_CONFIG = yaml.safe_load((ROOT / "deploy" / "prometheus.yml").read_text())
_TIMEOUT_SECONDS = min(10, int(_CONFIG["global"]["scrape_interval"].removesuffix("s")))


class Recording:
    """Each scrape stands for some minutes of Prometheus's, in which nothing changes."""

    def __init__(self):
        self._minutes = []

    def scrape(self, port, minutes=20):
        """As Prometheus does, with its timeout."""
        try:
            with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=_TIMEOUT_SECONDS) as reply:
                text = reply.read().decode() + "up 1\n"
        except OSError:
            text = "up 0\n"
        found = {
            _series(sample.name, sample.labels | {"job": "hedgerow", "instance": "a"}): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }
        self._minutes += [found] * minutes

    def assert_fired(self, folder, alerts):
        """Exactly these have fired at some time. Each is a name, then any task and expert."""
        names = dict.fromkeys(name for minute in self._minutes for name in minute)
        expected = [
            dict(zip(("alertname", "task", "expert"), each, strict=False)) for each in alerts
        ]
        check = {
            "expr": "group by (alertname, task, expert)"
            ' (max_over_time(ALERTS{alertstate="firing"}[1d]))',
            "eval_time": f"{len(self._minutes) - 1}m",
            "exp_samples": [{"labels": _series("", each), "value": 1} for each in expected],
        }
        test = {
            "interval": "1m",
            "input_series": [{"series": name, "values": self._values(name)} for name in names],
            "promql_expr_test": [check],
        }
        (file := folder / "incident.yml").write_text(
            json.dumps({"rule_files": [str(RULES)], "evaluation_interval": "1m", "tests": [test]})
        )
        done = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _values(self, name):
        return " ".join(f"{each[name]:.9f}" if name in each else "stale" for each in self._minutes)


def _series(name, labels):
    pairs = ",".join(f"{label}={json.dumps(value)}" for label, value in labels.items())
    return f"{name}{{{pairs}}}"
