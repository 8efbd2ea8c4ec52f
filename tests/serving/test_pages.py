"""The graph's page and the status page, as a browser shows them."""

import subprocess
from html.parser import HTMLParser

import graphkiln
import pytest
from harness import (
    KILN,
    config,
    constant,
    node,
    placeholder,
    publish,
    saved_model,
    scale,
    scale_graph,
    signature,
)

MARKUP = "<img src=x onerror=document.title=1><script>\"'&amp;<!--"


class Page(HTMLParser):
    """The document once its scripts have run."""

    def __init__(self, url, profile):
        super().__init__()
        command = [
            "chromium",
            "--headless",
            "--no-sandbox",
            "--no-proxy-server",
            f"--user-data-dir={profile}",
        ]
        command += [
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        done = subprocess.run(
            [*command, "--dump-dom", url], capture_output=True, text=True, check=True
        )
        self.elements = []
        self.text = ""
        self.feed(done.stdout)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.text += data

    def find(self, tag, kind=""):
        return [
            attrs for name, attrs in self.elements if name == tag and kind in attrs.get("class", "")
        ]


@pytest.fixture
def browse(tmp_path):
    return lambda url: Page(url, tmp_path / "profile")


def explain(folder, graph, *flags):
    (folder / "graph.pbtxt").write_text(graph)
    page = folder / "page.html"
    subprocess.run(
        [KILN, "explain", folder / "graph.pbtxt", "--no-cache", "--html", page, *flags], check=True
    )
    return page.as_uri()


def chain(names):
    return placeholder("x") + "".join(
        node(name, "Tanh", before, T="DT_FLOAT")
        for before, name in zip(["x", *names], names, strict=False)
    )


def test_the_graph_shows_devices_clusters_and_times(browse, tmp_path):
    graph = chain(["left/a", "left/b", "right/a", "right/b"])
    url = explain(
        tmp_path,
        graph,
        "--feed",
        "x=[1, 2]",
        "--place",
        "left/*=Device0",
        "--place",
        "right/*=Device1",
    )
    page = browse(url)
    assert len(page.find("a", "box")) == 3
    assert len(page.find("path", "edge")) == 2
    assert "Cluster 0, on /device:CPU:0: 2 nodes" in page.text
    assert "Cluster 1, on /device:CPU:1: 2 nodes" in page.text
    assert len({attrs["style"] for attrs in page.find("span", "swatch")}) == 3
    assert len(page.find("tr", "kernel")) == 2

    right = browse(url + page.find("a", "box")[2]["href"])
    assert [len(right.find("a", kind)) for kind in ("box", "outside")] == [3, 1]
    assert (
        "Apart from cluster 0: right/a needs left/b"
        in browse(url + right.find("a", "box")[1]["href"]).text
    )


@pytest.mark.parametrize("pattern", ["block{0}/layer{1}/op{2}", "op{0}_{1}_{2}"])
def test_ten_thousand_nodes_fit_on_a_screen(browse, tmp_path, pattern):
    names = [pattern.format(i // 500, i // 20 % 25, i % 20) for i in range(10_000)]
    url = explain(tmp_path, chain(names))  # With no shape for x, it cannot be run.
    page = browse(url)
    assert "10,001 nodes" in page.text
    assert "No times" in page.text
    for _ in range(2):
        assert 10 < len(page.find("a", "box")) <= 42
        page = browse(url + page.find("a", "box")[5]["href"])
    assert "Tanh" in page.text


def test_names_stay_text(browse, tmp_path):
    page = browse(explain(tmp_path, chain(["</script>" + MARKUP, "y"]), "--feed", "x=1"))
    assert MARKUP in page.text
    assert not page.find("img")
    assert len(page.find("script")) == 2


def test_the_status_page_leads_to_each_graph(browse, launch, tmp_path):
    publish(tmp_path / "rows", 1, scale(2))
    graph = (
        placeholder("x")
        + constant("axis", 0)
        + node("running", "Cumsum", "x", "axis", T="DT_FLOAT")
    )
    publish(
        tmp_path / "mixes", 1, saved_model(graph, signature({"x": "x"}, {"y": "running"}, MARKUP))
    )
    (tmp_path / "config").write_text(
        config((MARKUP, tmp_path / "mixes"), ("rows", tmp_path / "rows"))
    )
    daemon = launch(f"--model_config_file={tmp_path}/config", "--enable_batching").started()
    registered = graphkiln.Graph(scale_graph(5))
    with graphkiln.Client(daemon.address) as client:
        client.run(registered, {"x": 1}, "y")

    page = browse(daemon.url)
    for text in (
        MARKUP,
        "/device:CPU:1",
        "Batched",
        'Not batched: node "running" (Cumsum)',
        "Jobs",
    ):
        assert text in page.text
    assert registered.id not in page.text
    assert not page.find("img") + page.find("script")
    graphs = [browse(f"{daemon.url}/{link['href']}") for link in page.find("a")]
    assert [len(each.find("a", "box")) for each in graphs] == [2, 2, 2]
    assert [len(each.find("tr", "kernel")) for each in graphs] == [1, 1, 0]
    assert daemon.curl("/graph?session=1").status == 404
