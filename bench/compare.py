#!/usr/bin/env python3
"""Runs graphkiln and its peers on the same graphs, each in a fresh process, and prints the ratios.

Needs: pip install -r bench/requirements.txt
`kiln` is in-process and faces the fastest library on each workload; `kilnd` is called over gRPC by
TensorFlow's client and faces `tf_server`. An engine that fails, or gives another output, fails the
run.
"""

import argparse
import hashlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
EXPORTS = Path(tempfile.gettempdir()) / "graphkiln-bench"  # Every script shares them.
LIBRARIES = ["tf", "tf_onednn", "xla", "tflite", "ort", "openvino"]
RIVALS = {"kiln": LIBRARIES, "kilnd": ["tf_server"]}
MODELS = [
    "mlp",
    "resnet50",
    "mobilenet_v2",
    "efficientnet_b0",
    "bert",
    "lstm",
    "dlrm",
    "black_scholes",
]
FIGURES = ["median_ms", "first_ms", "new_shape_ms", "peak_mb"]
FILES = {
    "ort": "model.onnx",
    "tflite": "model.tflite",
}  # Absent where the converter refuses a model.
TOLERANCE = 1e-4  # Of the largest expected value.

Row = dict[str, dict[str, float]]  # Engine → figure → value.


def parse_arguments(models: list[str], description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--models", nargs="+", default=models, help="also: add, which times the call itself"
    )
    parser.add_argument(
        "--engines", nargs="+", default=[*LIBRARIES, "kiln"], help="also: tf_server, kilnd"
    )
    parser.add_argument(
        "--workloads", default=HERE / "models.py", help="the file that defines the models"
    )
    parser.add_argument("--bin", default="build/bin", help="the folder of kiln and kilnd")
    parser.add_argument(
        "--warm-cache",
        action="store_true",
        help="give graphkiln the disk cache of an earlier start",
    )
    parser.add_argument("--exports", type=Path, default=EXPORTS)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--rounds", type=int, default=1, help="engines take turns this many times")
    parser.add_argument("--json", type=Path, help="write every figure here")
    parser.add_argument("--min-ratio", type=float, help="fail if any workload's speed-up is lower")
    parser.add_argument("--min-mean", type=float, help="fail if the geometric mean is lower")
    return parser.parse_args()


def script(name: str, *arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-B", str(HERE / name), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | environment
    )


def exported(model: str, args: argparse.Namespace) -> Path:
    sources = (HERE / "models.py").read_bytes() + Path(args.workloads).read_bytes()
    folder: Path = args.exports / hashlib.sha256(sources).hexdigest()[:8] / model
    if not (folder / "expected.npy").exists():
        print(f"exporting {model}", file=sys.stderr)
        done = script("export.py", args.workloads, model, folder)
        if done.returncode:
            sys.exit(done.stderr[-2000:])
    return folder


def measure_once(
    engine: str, folder: Path, args: argparse.Namespace, tolerance: float = TOLERANCE
) -> dict[str, float] | str:
    """Returns the engine's figures, or why it has none."""
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(1 + (args.warm_cache and engine in RIVALS)):
            done = script(
                "engines.py",
                engine,
                folder,
                args.threads,
                args.seconds,
                args.bin,
                XDG_CACHE_HOME=cache,
            )
    if done.returncode:
        return repr(done.stderr.strip()[-200:])
    result: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return result if result["error"] <= tolerance else f"its output is off by {result['error']:.2g}"


def measure(model: str, args: argparse.Namespace, faults: list[str]) -> Row:
    folder = exported(model, args)
    engines = [
        engine for engine in args.engines if (folder / FILES.get(engine, "model.pb")).exists()
    ]
    rounds: dict[str, list[dict[str, float]]] = {}
    for engine in engines * args.rounds:
        result = measure_once(engine, folder, args)
        if isinstance(result, str):
            faults.append(f"{model}: {engine} failed: {result}")
        else:
            rounds.setdefault(engine, []).append(result)
    # A busy machine only ever adds time, so the steady figure is the best round's.
    return {
        engine: {
            key: (min if key == "median_ms" else statistics.median)([r[key] for r in rs])
            for key in rs[0]
        }
        for engine, rs in rounds.items()
    }


def print_table(figure: str, rows: dict[str, Row], engines: list[str]) -> None:
    print(f"\n{figure:16}" + "".join(f"{engine:>11}" for engine in engines))
    for model, row in rows.items():
        values = [row.get(engine, {}).get(figure) for engine in engines]
        print(
            f"{model:16}"
            + "".join(
                f"{'-':>11}" if v is None else f"{v:11.{3 if v < 10 else 1}f}" for v in values
            )
        )


def holds(ours: str, rows: dict[str, Row], args: argparse.Namespace) -> bool:
    """Prints our speed-up over the fastest rival on each workload; with no time, it is zero."""
    ratios = {}
    for model, row in rows.items():
        rivals = [row[engine]["median_ms"] for engine in RIVALS[ours] if engine in row]
        ratios[model] = min(rivals) / row[ours]["median_ms"] if rivals and ours in row else 0.0
    mean = (
        math.exp(statistics.fmean(map(math.log, ratios.values()))) if all(ratios.values()) else 0.0
    )
    print(
        f"\n{ours} speed-up, mean {mean:.2f}: "
        + ", ".join(f"{model} {x:.2f}" for model, x in ratios.items())
    )
    return min(ratios.values()) >= (args.min_ratio or 0) and mean >= (args.min_mean or 0)


def main() -> int:
    args = parse_arguments(MODELS, __doc__)
    faults: list[str] = []
    rows = {model: measure(model, args, faults) for model in args.models}
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
    for figure in FIGURES:
        print_table(figure, rows, args.engines)
    for fault in faults:
        print(fault)
    verdicts = [holds(ours, rows, args) for ours in RIVALS if ours in args.engines]
    return 0 if all(verdicts) and not faults else 1


if __name__ == "__main__":
    sys.exit(main())
