"""Compose, the alerts and the Grafana dashboard, as far as they run without containers."""

import json
import re
import shutil
import subprocess
import time

import httpx
import pytest
import yaml

from hedgerow.schema.settings import make_settings
from hedgerow_producer.tasks import create_task
from hedgerow_worker.metrics.definitions import METRICS
from hedgerow_worker.metrics.exporter import serve_metrics
from support.helpers import ROOT, eventually, outcome, predictions, xadd
from support.sources import running_prometheus

DEPLOY = ROOT / "deploy"


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.fixture
def promtool():
    return shutil.which("promtool") or pytest.skip("promtool is not installed")


def test_compose_publishes_ports_on_loopback_only_and_keeps_redis_on_a_volume():
    services = yaml.safe_load(page("docker-compose.yml"))["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert "--appendonly yes --appendfsync always" in " ".join(services["redis"]["command"])
    assert services["redis"]["volumes"] == ["redis:/data"]


def test_compose_shares_an_archive_that_the_images_user_owns():
    compose = yaml.safe_load(page("docker-compose.yml"))
    assert "archive" in compose["volumes"]
    for name in ("worker", "jobs", "serve"):
        folder = compose["services"][name]["environment"]["HEDGEROW_ARCHIVE"]
        assert f"archive:{folder}" in compose["services"][name]["volumes"]
        assert re.search(rf"install -d -o hedgerow .* {folder}\n", page("Dockerfile"))


def test_compose_mounts_files_that_exist():
    services = yaml.safe_load(page("docker-compose.yml"))["services"]
    mounted = [v.split(":")[0] for one in services.values() for v in one.get("volumes", [])]
    assert all((ROOT / path).exists() for path in mounted if path.startswith("."))
    assert {"worker", "jobs", "serve", "prometheus", "grafana"} <= services.keys()


def test_promtool_accepts_the_configuration(promtool):
    subprocess.run([promtool, "check", "config", DEPLOY / "prometheus.yml"], check=True)


def test_each_alert_is_shown_both_firing_and_silent(promtool):
    subprocess.run([promtool, "test", "rules", DEPLOY / "alerts_test.yml"], check=True)
    groups, tests = (yaml.safe_load(page(f"deploy/{n}.yml")) for n in ("alerts", "alerts_test"))
    alerts = [rule["alert"] for g in groups["groups"] for rule in g["rules"] if "alert" in rule]
    checks = [check for test in tests["tests"] for check in test["alert_rule_test"]]
    shown = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert shown == {(alert, firing) for alert in alerts for firing in (False, True)}
    assert all(f"`{alert}`" in page("docs/metrics.md") for alert in alerts)


def test_the_alerts_use_metrics_that_exist():
    used = set(re.findall(r"(?<![:\w])hedgerow_\w+", page("deploy/alerts.yml")))
    assert used <= {metric.name for metric in METRICS}


@pytest.mark.parametrize("_server", ["real"], indirect=True)
def test_every_panel_gets_data_from_a_prometheus_that_scrapes_a_worker(client, worker, tmp_path):
    create_task(client, "t", make_settings(rule="ewa"))
    config = yaml.safe_load(page("deploy/prometheus.yml"))
    config["global"]["scrape_interval"] = "200ms"
    config["rule_files"] = [str(DEPLOY / name) for name in config["rule_files"]]
    job = config["scrape_configs"][0]
    del job["dns_sd_configs"]
    job["static_configs"] = [
        {"targets": [f"127.0.0.1:{serve_metrics(client, worker, '127.0.0.1', 0)}"]}
    ]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    panels = json.loads(page("deploy/grafana/dashboards/hedgerow.json"))["panels"]
    left = {target["expr"] for panel in panels for target in panel["targets"]}
    rounds = iter(range(10**6))

    def all_have_data():
        number = next(rounds)
        xadd(client, "t", predictions(number, {"a": 1, "b": number % 3}), outcome(number, 1.2))
        for query in list(left):
            # Grafana's steps are seconds long; shorter ones spare the wait.
            spelt = (
                query.replace("$task", "t")
                .replace("$__rate_interval", "5s")
                .replace(":5s]", ":200ms]")
            )
            found = web.get("/api/v1/query", params={"query": spelt}).json()["data"]["result"]
            if found and found[0]["value"][1] != "NaN":
                left.remove(query)
        time.sleep(0.05)
        return not left

    with running_prometheus(tmp_path) as url, httpx.Client(base_url=url, trust_env=False) as web:
        eventually(all_have_data)
