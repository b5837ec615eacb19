"""Compose, the alerts and the Grafana dashboard, as far as they run without containers."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest
import redis
import yaml

from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_worker.metrics.definitions import METRICS
from hedgerow_worker.metrics.exporter import serve_metrics
from support.helpers import ROOT, eventually, outcome, predictions, xadd
from support.s3 import free_ports
from support.sources import running_prometheus

DEPLOY = ROOT / "deploy"


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.fixture
def promtool():
    return shutil.which("promtool") or pytest.skip("promtool is not installed")


def make_passwords(folder):
    subprocess.run([sys.executable, DEPLOY / "make_env.py"], cwd=folder, check=True)
    return dict(re.findall(r"^(\w+)='(.*)'$", (folder / ".env").read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """The file with its passwords filled in. A variable with a default would be a KeyError."""
    passwords = make_passwords(tmp_path_factory.mktemp("compose"))
    text = page("docker-compose.yml")
    return yaml.safe_load(
        re.sub(
            r"\$\{(.*?)}", lambda it: passwords[it[1].removesuffix(":?run make passwords")], text
        )
    )


def mounted_configs(compose, service, folder):
    """Writes the service's configs to the folder, and gives its command with their new paths."""
    command = compose["services"][service]["command"]
    for config in compose["services"][service]["configs"]:
        path = folder / config["target"].rpartition("/")[2]
        path.write_text(compose["configs"][config["source"]]["content"])
        command = [word.replace(config["target"], str(path)) for word in command]
    return command


def test_passwords_are_random_private_and_made_once(tmp_path):
    (tmp_path / ".env").write_text("HEDGEROW_TOKEN='mine'")
    first = make_passwords(tmp_path)
    assert (first["HEDGEROW_TOKEN"], len(set(first.values()))) == ("mine", 6)
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert make_passwords(tmp_path) == first
    (tmp_path / ".env").unlink()
    assert not set(make_passwords(tmp_path).values()) & set(first.values())
    assert all(".env" in page(name).split() for name in (".gitignore", ".dockerignore"))


def test_composes_redis_needs_the_password_that_its_clients_have(compose, server_program, tmp_path):
    [port], services = free_ports(1), compose["services"]
    _, *arguments = mounted_configs(compose, "redis", tmp_path)

    def refuses_a_stranger():
        with suppress(redis.ConnectionError):
            with pytest.raises(redis.AuthenticationError):
                connect(f"redis://127.0.0.1:{port}").ping()
            return True

    with child([server_program, *arguments, f"--port {port}", "--bind 127.0.0.1"], cwd=tmp_path):
        eventually(refuses_a_stranger)
        for name in ("worker", "jobs", "serve", "demo"):
            url = services[name]["environment"]["HEDGEROW_REDIS_URL"]
            assert connect(url.replace("redis:6379", f"127.0.0.1:{port}")).ping()
    assert f":{services['redis']['environment']['REDISCLI_AUTH']}@" in url


def test_composes_grafana_has_a_password_of_its_own_and_no_anonymous_user(compose):
    variables = compose["services"]["grafana"]["environment"]
    assert re.fullmatch("[0-9a-f]{48}", variables["GF_SECURITY_ADMIN_PASSWORD"])
    assert not any(name.startswith("GF_AUTH_") for name in variables)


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


def test_promtool_accepts_the_configuration(promtool, compose, tmp_path):
    shutil.copytree(DEPLOY, tmp_path, dirs_exist_ok=True)
    mounted_configs(compose, "prometheus", tmp_path)
    subprocess.run([promtool, "check", "config", tmp_path / "prometheus.yml"], check=True)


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
def test_every_panel_gets_data_from_a_prometheus_that_scrapes_a_worker(
    client, worker, compose, tmp_path, monkeypatch
):
    variables = {name: one.get("environment") for name, one in compose["services"].items()}
    monkeypatch.setenv("HEDGEROW_METRICS_TOKEN", variables["worker"]["HEDGEROW_METRICS_TOKEN"])
    flags = [flag for flag in mounted_configs(compose, "prometheus", tmp_path) if "--web" in flag]
    [source] = yaml.safe_load(page("deploy/grafana/provisioning/datasources/prometheus.yml"))[
        "datasources"
    ]
    password = variables["grafana"][source["secureJsonData"]["basicAuthPassword"].lstrip("$")]
    login = f"{source['basicAuthUser']}:{password}@"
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

    with (
        running_prometheus(tmp_path, *flags, login=login) as url,
        httpx.Client(base_url=url, trust_env=False) as web,
    ):
        eventually(all_have_data)
        assert httpx.get(url.replace(login, ""), trust_env=False).status_code == 401
