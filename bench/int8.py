#!/usr/bin/env python3
"""Runs int8 models on graphkiln, TFLite (XNNPACK) and ONNX Runtime, and prints the ratios.

Needs: pip install -r bench/requirements.txt
It takes the flags of compare.py. `ort` runs the TFLite model, converted; `ort_own` runs ONNX
Runtime's own quantization of the same network. It fails unless graphkiln's int8 is the fastest.
"""

import sys

from compare import Row, exported, measure_once, parse_arguments, print_table, script

# Each column's engine and folder.
COLUMNS = {
    "tflite": ("tflite", "int8"),
    "ort": ("ort", "int8"),
    "ort_own": ("ort", "int8-ort"),
    "kiln_f32": ("kiln", "."),
    "kiln": ("kiln", "int8"),
}
# A step of difference in one layer grows in those after it, and much so with random weights. So
# our output may be this many times as far from the reference kernels' as XNNPACK's is.
ERROR_RATIO = 2


def main() -> int:
    args = parse_arguments(["mobilenet_v2", "resnet50"], __doc__)
    rows: dict[str, Row] = {}
    for model in args.models:
        folder = exported(model, args)
        if not (folder / "int8/expected.npy").exists():
            done = script("export_int8.py", folder)
            if done.returncode:
                sys.exit(done.stderr[-2000:])
        row = rows[model] = {}
        for column, (engine, part) in [*COLUMNS.items()] * args.rounds:
            result = measure_once(engine, folder / part, args, tolerance=1)
            if isinstance(result, str):
                sys.exit(f"{model}: {column} failed: {result}")
            row[column] = min(result, row.get(column, result), key=lambda each: each["median_ms"])
        if row["kiln"]["error"] > ERROR_RATIO * row["tflite"]["error"]:
            sys.exit(f"{model}: our output is off by {row['kiln']['error']:.2g}")
    for figure in ("median_ms", "first_ms", "error"):
        print_table(figure, rows, list(COLUMNS))
    ratios = []
    for model, row in rows.items():
        times = {
            column: figures["median_ms"] / row["kiln"]["median_ms"]
            for column, figures in row.items()
        }
        peer, floats = min(times["tflite"], times["ort"], times["ort_own"]), times["kiln_f32"]
        print(f"{model} speed-up: {peer:.2f} over the fastest peer, {floats:.2f} over float32")
        ratios += [peer, floats]
    return 0 if min(ratios) >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
