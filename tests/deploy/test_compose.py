"""The Compose file's daemon is scraped by a real Prometheus, which is then asked every query."""

import re
import subprocess
import sys
from urllib.parse import urlencode

import pytest
import yaml
from deployments import DEPLOY, port_of, read, started
from harness import curl, node, publish, saved_model, scale_graph, signature, wait_until

COMPOSE = DEPLOY / "compose/compose.yaml"
SERVICES = yaml.safe_load(re.sub(r"\$\{\w+:[-?]([^}]*)\}", r"\1", COMPOSE.read_text()))["services"]
PANELS = read("monitoring/dashboard.json")["panels"]
ALERTS = {rule["alert"]: rule for rule in read("monitoring/alerts.yaml")["groups"][0]["rules"]}


def test_the_file_fits_the_schema_of_compose():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    assert subprocess.run([*check, COMPOSE], check=False).returncode == 0


def test_ports_are_on_loopback_and_mounted_files_exist():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        sources = [volume.split(":")[0] for volume in service["volumes"]]
        assert all((COMPOSE.parent / each).is_file() for each in sources if each.startswith("."))


def test_prometheus_is_sent_to_the_metrics_port():
    [scrape] = read("compose/prometheus.yaml")["scrape_configs"]
    port = port_of(SERVICES["kilnd"]["command"], "--metrics")
    assert scrape["static_configs"] == [{"targets": [f"kilnd:{port}"]}]


class Prometheus:
    """With the shipped configuration, but quicker, and for a daemon on loopback."""

    def __init__(self, folder, daemon):
        config = read("compose/prometheus.yaml")
        config["global"] = {"scrape_interval": "200ms", "evaluation_interval": "200ms"}
        targets = [daemon.metrics_url.removeprefix("http://")]
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        (folder / "alerts.yaml").symlink_to(DEPLOY / "monitoring/alerts.yaml")
        log = folder / "log"
        flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=series"]
        self.process = subprocess.Popen(
            ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"],
            cwd=folder,
            stderr=log.open("w"),
        )
        for line in ("ready to receive", "Listening on"):  # In either order.
            wait_until(lambda line=line: line in log.read_text() or self.process.poll())
        self.url = "http://" + re.search(r'"Listening on" address=(\S+)', log.read_text())[1]

    def values(self, query):
        reply = curl(f"{self.url}/api/v1/query?{urlencode({'query': query})}").json
        assert reply["status"] == "success", reply
        return [each["value"][1] for each in reply["data"]["result"] if each["value"][1] != "NaN"]

    def raises(self, alert):
        return self.values(f'ALERTS{{alertname="{alert}"}}')


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    root, service = tmp_path_factory.mktemp("root"), SERVICES["kilnd"]
    mounts = [volume.split(":")[1] for volume in service["volumes"]]
    flags = [*service["command"], "--max-message-bytes=64K"]
    with started(flags, mounts, root) as daemon:
        daemon.models = root / "models"
        prometheus = Prometheus(root, daemon)
        yield daemon, prometheus
        prometheus.process.kill()


def shows(stack, query, *bodies):
    """Sends requests until the query has a value."""
    daemon, prometheus = stack

    def step():
        for body in bodies:
            daemon.predict(body, "model")
        return prometheus.values(query)

    return wait_until(step)


GOOD, MALFORMED, TOO_LARGE = {"instances": [1.0]}, "{", {"instances": [1.0] * 50_000}


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_each_panel_has_data(stack, panel):
    for target in panel["targets"]:
        query = target["expr"].replace("$__rate_interval", "1m").replace("$instance", ".*")
        assert shows(stack, query, GOOD, MALFORMED)


def test_prometheus_has_every_alert_and_a_healthy_daemon_raises_none(stack):
    _, prometheus = stack
    assert shows(stack, "rate(kiln_model_requests_total[1m]) > 0", GOOD, MALFORMED)
    [group] = curl(prometheus.url + "/api/v1/rules").json["data"]["groups"]
    assert {rule["name"]: rule["health"] for rule in group["rules"]} == dict.fromkeys(ALERTS, "ok")
    # The first request's compilation is a large share of so short a life.
    assert prometheus.values('ALERTS{alertname!="KilndAlwaysCompiling"}') == []


@pytest.mark.parametrize("alert", ["KilndSlow", "KilndAlwaysCompiling"])
def test_what_takes_too_long_to_provoke_is_measured(stack, alert):
    measure, _threshold = ALERTS[alert]["expr"].rsplit(">", 1)
    assert shows(stack, measure, GOOD)


def test_refusals_raise_an_alert(stack):
    assert shows(stack, 'ALERTS{alertname="KilndRefusing"}', TOO_LARGE)


def test_failures_raise_an_alert(stack):
    daemon, _ = stack
    graph = scale_graph(2) + node("z", "NoSuchOp", "x")
    works, fails = signature({"x": "x"}, {"y": "y"}), signature({"x": "x"}, {"y": "z"}, "other")
    publish(daemon.models / "model", 2, saved_model(graph, works, fails))
    assert shows(stack, 'ALERTS{alertname="KilndFailing"}', GOOD | {"signature_name": "other"})


def test_a_broken_version_raises_an_alert(stack):
    daemon, prometheus = stack
    publish(daemon.models / "model", 3, "not a model")
    assert wait_until(lambda: prometheus.raises("KilndModelNotLoading"))


def test_a_dead_daemon_raises_an_alert(stack):
    daemon, prometheus = stack
    daemon.kill()
    assert wait_until(lambda: prometheus.raises("KilndDown"))
