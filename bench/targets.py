#!/usr/bin/env python3
"""Measures graphkiln against each of its speed targets, and fails if one is missed.

Needs: pip install -r bench/requirements.txt; and for the `server` row, unshare and ip.
Every figure comes from compare.py, and each is measured once however many rows use it.
A ratio is the peer's figure over ours, so more is always better.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from compare import EXPORTS, FILES, HERE, LIBRARIES, MODELS, Row, exported

Results = dict[str, Any]  # As in the JSON file.
Figures = dict[str, dict[str, Row]]  # Setting → model → engine → figure → value.

# compare.py's flags for each setting. A peer has no disk cache, so its "cold" figures serve "warm".
SETTINGS = {"cold": [], "warm": ["--warm-cache"], "one_thread": ["--threads", "1"], "served": []}
# TensorFlow's server listens on every interface, so it gets a network with nothing but loopback.
ONLY_LOOPBACK = [
    *("unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "-"),
]


@dataclass(frozen=True)
class Target:
    row: str
    title: str
    figure: str
    setting: str
    peers: tuple[str, ...]  # The best of them counts.
    least: float  # On every workload.
    mean: float = 0  # Geometric.
    always_enough: float = 0  # A figure of ours below this meets the target.

    @property
    def ours(self) -> str:
        return "kilnd" if self.setting == "served" else "kiln"

    def setting_of(self, peer: str) -> str:
        return "cold" if peer in LIBRARIES and self.setting != "one_thread" else self.setting


ALL = tuple(LIBRARIES)
TARGETS = [
    Target("speed", "Warm run, against the fastest peer", "median_ms", "cold", ALL, 1.1, 1.8),
    Target("one_thread", "The same on one thread", "median_ms", "one_thread", ALL, 1.0, 1.5),
    Target("server", "kilnd, against tf_server", "median_ms", "served", ("tf_server",), 1.5, 3),
    Target("start", "First result, against OpenVINO", "first_ms", "cold", ("openvino",), 1),
    Target("start", "First result, against XLA", "first_ms", "cold", ("xla",), 3),
    Target("warm_start", "First result, cached, against ORT", "first_ms", "warm", ("ort",), 1),
    Target(
        "new_shape", "New batch size, against XLA", "new_shape_ms", "served", ("xla",), 20, 0, 2
    ),
    Target("memory", "Peak memory, against ORT", "peak_mb", "cold", ("ort",), 1),
    Target("warm_memory", "Peak memory, cached, against the leanest", "peak_mb", "warm", ALL, 1),
]
ROWS = [*dict.fromkeys(target.row for target in TARGETS), "limits"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=ROWS, help="limits only reports a distance"
    )
    parser.add_argument("--models", nargs="+", help="by default eight, and add for the server")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=LIBRARIES,
        default=LIBRARIES,
        help="those among which the fastest or leanest is sought",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--workloads", default=HERE / "models.py")
    parser.add_argument("--bin", default="build/bin", help="the folder of kiln and kilnd")
    parser.add_argument("--exports", type=Path, default=EXPORTS)
    parser.add_argument("--json", type=Path, help="write every figure and verdict here")
    parser.add_argument("--reuse", type=Path, help="measure only what this earlier JSON lacks")
    parser.add_argument(
        "--again", nargs="+", default=[], metavar="ENGINE", help="with --reuse, measure these anew"
    )
    return parser.parse_args()


def models_of(row: str, args: argparse.Namespace) -> list[str]:
    models: list[str] = args.models or [*MODELS, *(["add"] if row == "server" else [])]
    return models


def peers_of(target: Target, model: str, args: argparse.Namespace) -> list[str]:
    """Leaves out those whose converter refuses the model."""
    peers = args.peers if target.peers == ALL else target.peers
    return [p for p in peers if (exported(model, args) / FILES.get(p, "model.pb")).exists()]


def missing(
    targets: list[Target], figures: Figures, args: argparse.Namespace
) -> dict[tuple[str, str], list[str]]:
    """The engines still to be measured, for each setting and model."""
    wanted: dict[tuple[str, str], list[str]] = {}
    for target in targets:
        for model in models_of(target.row, args):
            peers = [(target.setting_of(peer), peer) for peer in peers_of(target, model, args)]
            for setting, engine in [*peers, (target.setting, target.ours)]:
                known = [*figures[setting].get(model, {}), *wanted.get((setting, model), [])]
                if engine not in known:
                    wanted.setdefault((setting, model), []).append(engine)
    return wanted


def compare(setting: str, model: str, engines: list[str], args: argparse.Namespace) -> Row:
    """An engine that fails, or gives another output, is absent from the result."""
    print(f"measuring {model}, {setting}: {' '.join(engines)}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "figures.json"
        command: list[object] = [
            *(ONLY_LOOPBACK if "tf_server" in engines else []),
            sys.executable,
            "-B",
        ]
        command += [HERE / "compare.py", "--models", model, "--engines", *engines, "--json", out]
        for flag in ("rounds", "seconds", "workloads", "bin", "exports"):
            command += [f"--{flag}", getattr(args, flag)]
        done = subprocess.run(
            [*map(str, command), *SETTINGS[setting]], stdout=subprocess.PIPE, text=True, check=False
        )
        if done.returncode:
            print(done.stdout, file=sys.stderr)
        row: Row = json.loads(out.read_text())[model] if out.exists() else {}
    return row


def profile(model: str, args: argparse.Namespace) -> dict[str, float]:
    """The summary of `kiln profile`."""
    print(f"profiling {model}", file=sys.stderr)
    folder = exported(model, args)
    command = [f"{args.bin}/kiln", "profile", f"{folder}/model.pb", "--fetch", "y:0", "--json"]
    command += ["--feed", f"{folder}/inputs.npz", "--seconds", str(args.seconds)]
    summary: dict[str, float] = json.loads(subprocess.check_output(command))
    del summary["kernels"]
    return summary


def match(target: Target, model: str, figures: Figures, args: argparse.Namespace) -> Results:
    """Our figure and the best peer's. If any engine has none, the target is not shown as met."""

    def figure(setting: str, engine: str) -> float | None:
        return figures[setting].get(model, {}).get(engine, {}).get(target.figure)

    ours = figure(target.setting, target.ours)
    peers = {peer: figure(target.setting_of(peer), peer) for peer in peers_of(target, model, args)}
    measured = {peer: value for peer, value in peers.items() if value is not None}
    absent = sorted(peers.keys() - measured.keys())
    if ours is None or not measured:
        return {"absent": [target.ours] if ours is None else absent, "met": False}
    peer = min(measured, key=measured.__getitem__)
    ratio = measured[peer] / max(ours, 1e-3)  # A first call can be no slower than later ones.
    met = not absent and (ratio >= target.least or ours < target.always_enough)
    found = {"ours": ours, "peer": peer, "theirs": measured[peer], "ratio": ratio}
    return found | {"absent": absent, "met": met}


def judge(target: Target, figures: Figures, args: argparse.Namespace) -> Results:
    matches = {model: match(target, model, figures, args) for model in models_of(target.row, args)}
    ratios = [each["ratio"] for each in matches.values() if "ratio" in each]
    mean = statistics.geometric_mean(ratios) if ratios else 0.0
    met = mean >= target.mean and all(each["met"] for each in matches.values())
    return {"target": asdict(target), "models": matches, "mean": mean, "met": met}


def goal(target: Results) -> str:
    text = f"{target['least']:g}x each"
    if target["mean"]:
        text += f", {target['mean']:g}x in the mean"
    if target["always_enough"]:
        text += f", or under {target['always_enough']:g} ms"
    return text


def number(value: float) -> str:
    """With three digits, or all those before the point."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"


def print_verdict(verdict: Results) -> None:
    target = verdict["target"]
    print(f"\n{'ok' if verdict['met'] else 'MISS':5}{target['title']}: {goal(target)}")
    for model, each in verdict["models"].items():
        text = ""
        if "ours" in each:
            text = f"{number(each['ratio']):>7}x  {target['figure']} {number(each['ours'])}"
            text += f", {each['peer']} {number(each['theirs'])}"
        if each["absent"]:
            text += f"  (no figure from {', '.join(each['absent'])})"
        print(f"     {model:17}{text}{'' if each['met'] else '  MISS'}")
    print(f"     {'mean':17}{number(verdict['mean']):>7}x")


def load(args: argparse.Namespace) -> Results:
    if not args.reuse:
        return {"figures": {setting: {} for setting in SETTINGS}, "limits": {}}
    results: Results = json.loads(args.reuse.read_text())
    for rows in results["figures"].values():
        for model, row in rows.items():
            if not args.models or model in args.models:
                rows[model] = {e: values for e, values in row.items() if e not in args.again}
    if "kiln" in args.again:
        for model in models_of("limits", args):
            results["limits"].pop(model, None)
    return results


def main() -> int:
    args = parse_arguments()
    targets = [target for target in TARGETS if target.row in args.rows]
    results = load(args)
    results.update(rounds=args.rounds, peers=args.peers, verdicts=[])
    figures, limits = results["figures"], results["limits"]

    def save() -> None:
        if args.json:
            args.json.write_text(json.dumps(results, indent=1) + "\n")

    for (setting, model), engines in missing(targets, figures, args).items():
        figures[setting].setdefault(model, {}).update(compare(setting, model, engines, args))
        save()  # A long run that is cut short can then go on with --reuse.
    profiled = models_of("limits", args) if "limits" in args.rows else []
    limits |= {model: profile(model, args) for model in profiled if model not in limits}
    results["verdicts"] = [judge(target, figures, args) for target in targets]
    save()

    for verdict in results["verdicts"]:
        print_verdict(verdict)
    if profiled:
        distances = (f"{model} {limits[model]['times_limit']:.2f}" for model in profiled)
        print(f"\nA run over its limit: {', '.join(distances)}")
    return 0 if all(verdict["met"] for verdict in results["verdicts"]) else 1


if __name__ == "__main__":
    sys.exit(main())
