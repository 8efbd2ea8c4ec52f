#!/usr/bin/env python3
"""Turns the JSON of bench/targets into Markdown tables and a chart.

Needs: pip install -r bench/requirements.txt
The tables are printed, or with --update put between a page's <!-- NAME --> and <!-- /NAME -->.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from compare import LIBRARIES
from matplotlib import rcParams
from matplotlib.figure import Figure
from targets import Results, goal, number

NAMES = {
    "kiln": "graphkiln",
    "tf": "TF",
    "tf_onednn": "TF, oneDNN",
    "xla": "XLA",
    "tflite": "TFLite",
    "ort": "ORT",
    "openvino": "OpenVINO",
    "tf_server": "TF's server",
}
CHARTED = {"speed": "All cores", "one_thread": "One thread", "server": "Over gRPC"}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|-" * len(header) + "|", *lines[1:]])


def verdicts(results: Results) -> str:
    def row(verdict: Results) -> list[str]:
        models = verdict["models"]
        ratios = {model: each["ratio"] for model, each in models.items() if "ratio" in each}
        worst = min(ratios, key=ratios.__getitem__)
        misses = [f"`{m}`" for m, each in models.items() if not each["met"] and not each["absent"]]
        if verdict["mean"] < verdict["target"]["mean"]:
            misses.append("the mean")
        text = f"Missed: {', '.join(misses)}" if misses else "Met"
        for model, each in models.items():
            if each["absent"]:
                text += f"; `{model}` lacks {', '.join(NAMES.get(e, e) for e in each['absent'])}"
        return [
            verdict["target"]["title"],
            goal(verdict["target"]),
            f"{number(ratios[worst])}x, `{worst}`",
            f"{number(verdict['mean'])}x",
            text,
        ]

    return table(["What", "Target", "Lowest", "Mean", "Verdict"], map(row, results["verdicts"]))


def side_by_side(
    figure: str, setting: str, engines: list[str], cached: bool = False
) -> Callable[[Results], str]:
    """A table of one figure, with the best of each workload in bold."""

    def make(results: Results) -> str:
        figures = results["figures"]
        columns = {NAMES.get(engine, engine): (setting, engine) for engine in engines}
        columns |= {"graphkiln, cached": ("warm", "kiln")} if cached else {}
        values = {
            name: {m: row[engine][figure] for m, row in figures[where].items() if engine in row}
            for name, (where, engine) in columns.items()
        }
        values = {name: column for name, column in values.items() if column}

        def row(model: str) -> list[str]:
            cells = [column.get(model) for column in values.values()]
            best = min((cell for cell in cells if cell is not None), default=None)
            texts = [
                "-" if c is None else f"**{number(c)}**" if c == best else number(c) for c in cells
            ]
            return [f"`{model}`", *texts]

        return table(["Workload", *values], map(row, figures[setting]))

    return make


def new_shapes(results: Results) -> str:
    rows = [
        [f"`{model}`", number(each["theirs"]), number(each["ours"])]
        for verdict in results["verdicts"]
        for model, each in verdict["models"].items()
        if verdict["target"]["row"] == "new_shape" and "ours" in each
    ]
    return table(["Workload", "XLA", "kilnd"], rows)


def limits(results: Results) -> str:
    """Neighbours only ever lower a measured peak, so the highest of all the profiles counts."""
    profiles = results["limits"]
    gflops = max(each["peak_gflops_per_s"] for each in profiles.values())
    gbytes = max(each["memory_gb_per_s"] for each in profiles.values())

    def row(model: str, each: Results) -> list[str]:
        limit, bound = max(
            (each["flops"] / gflops / 1e6, f"{number(gflops)} GFLOP/s"),
            (each["memory_limit_ms"] * each["memory_gb_per_s"] / gbytes, f"{number(gbytes)} GB/s"),
        )
        run = each["median_ms"]
        work = number(each["flops"] / 1e9)
        return [f"`{model}`", work, number(limit), bound, number(run), f"{run / limit:.2f}"]

    header = ["Workload", "GFLOP", "Limit, ms", "Set by", "Run, ms", "Run over limit"]
    return table(header, (row(*item) for item in profiles.items()))


TABLES: dict[str, Callable[[Results], str]] = {
    "targets": verdicts,
    "speed": side_by_side("median_ms", "cold", [*LIBRARIES, "kiln"]),
    "one_thread": side_by_side("median_ms", "one_thread", [*LIBRARIES, "kiln"]),
    "server": side_by_side("median_ms", "served", ["tf_server", "kilnd"]),
    "start": side_by_side("first_ms", "cold", [*LIBRARIES, "kiln"], cached=True),
    "new_shape": new_shapes,
    "memory": side_by_side("peak_mb", "cold", [*LIBRARIES, "kiln"], cached=True),
    "limits": limits,
}


def draw(results: Results, path: Path) -> None:
    """A panel of speed-ups for each row that times warm runs."""
    panels = [each for each in results["verdicts"] if each["target"]["row"] in CHARTED]
    if not panels:
        raise SystemExit(f"a chart needs one of the rows {', '.join(CHARTED)}")
    models = list(dict.fromkeys(model for panel in panels for model in panel["models"]))
    rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "graphkiln"})
    figure = Figure(figsize=(1.2 + 3 * len(panels), 1.1 + 0.32 * len(models)), layout="constrained")
    for axes, panel in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
    ):
        matches = [panel["models"].get(model, {}) for model in models]
        ratios = [each.get("ratio", 0) for each in matches]
        colours = ["#2a6fb0" if r >= panel["target"]["least"] else "#d9822b" for r in ratios]
        labels = [f"{e['ratio']:.2f}x {NAMES[e['peer']]}" if "peer" in e else "" for e in matches]
        bars = axes.barh(models, ratios, 0.62, color=colours)
        for label in axes.bar_label(bars, labels, padding=3, fontsize=8):
            label.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 0.5})
        axes.axvline(1, color="#333333", linewidth=0.8)
        axes.set_xlim(0, 1.7 * max(1, *ratios))
        axes.set_ylim(len(models) - 0.5, -0.5)
        axes.set_title(f"{CHARTED[panel['target']['row']]}: mean {panel['mean']:.2f}x", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(left=False)
    figure.supxlabel("Speed-up over the fastest peer. Orange misses its target.", fontsize=9)
    figure.savefig(path, dpi=130, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("json", type=Path)
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--chart", type=Path, help="write the chart to this .svg or .png file")
    parser.add_argument("--update", type=Path, metavar="PAGE")
    args = parser.parse_args()

    results = json.loads(args.json.read_text())
    tables = {name: TABLES[name](results) for name in args.tables}
    if args.chart:
        draw(results, args.chart)
    if not args.update:
        print("\n\n".join(f"{name}:\n\n{text}" for name, text in tables.items()))
        return

    def fill(place: re.Match[str]) -> str:
        name = place[1]
        return f"<!-- {name} -->\n{tables[name]}\n<!-- /{name} -->" if name in tables else place[0]

    page = args.update.read_text()
    args.update.write_text(re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", fill, page, flags=re.DOTALL))


if __name__ == "__main__":
    main()
