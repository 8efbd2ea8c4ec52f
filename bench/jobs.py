#!/usr/bin/env python3
"""Measures batch jobs against their targets, and fails if one is missed.

Needs: pip install -r bench/requirements.txt
  npy      a job over .npy files on mlp, against `kiln bench` at the same batch size
  devices  two one-core devices on mobilenet_v2, against two one-core jobs at once
  csv      a CSV job on dlrm, against a loop of pandas and TensorFlow
  memory   a CSV job's peak memory for ten million rows, against one million
A job's time is that of the whole command. The two sides take turns, and each counts its best round.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from compare import EXPORTS, HERE, TOLERANCE, exported

Command = list[str]

DENSE = [f"I{i}" for i in range(1, 14)]
SPARSE = [f"C{i}" for i in range(1, 27)]

# Next to no work, so that ten million rows are quick, and no weights hide what a job itself holds.
NEGATE = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }
node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""


@dataclass
class Comparison:
    ours: float
    theirs: float
    unit: str
    least: float
    most: float = float("inf")

    def holds(self) -> bool:
        return self.least <= self.ours / self.theirs <= self.most

    def __str__(self) -> str:
        target = f"{self.least:.2f} " + (f"to {self.most:.2f}" if self.most < np.inf else "or more")
        return (
            f"{self.ours:12,.0f}{self.theirs:12,.0f}  {self.unit:8}{self.ours / self.theirs:6.2f}"
            f"  {target:14}{'pass' if self.holds() else 'MISS'}"
        )


def start(command: Command) -> subprocess.Popen[str]:
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def report(process: subprocess.Popen[str]) -> dict[str, float]:
    """Waits for a command that prints one JSON object."""
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(f"this failed: {process.args!r}")
    figures: dict[str, float] = json.loads(output)
    return figures


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args = args
        self.folder = folder
        self.kiln = str(Path(args.bin) / "kiln")
        self.rng = np.random.default_rng(0)

    def model(self, name: str) -> Path:
        return exported(name, self.args) / "model.pb"

    def scaled(self, count: int) -> int:
        return max(1, round(count * float(self.args.scale)))

    def copies(self, file: Path, count: int) -> list[Path]:
        """Links, so that a long job's input fits in the page cache."""
        links = [file.with_stem(f"{file.stem}-{i}") for i in range(count)]
        for link in links:
            link.hardlink_to(file)
        return links

    def job(self, model: Path, inputs: list[Path], output: str, *flags: object) -> Command:
        shutil.rmtree(self.folder / output, ignore_errors=True)
        words = [model, "--json", "--output", self.folder / output, *flags, "--input", *inputs]
        return [self.kiln, "job", "run", *map(str, words)]

    def rate(self, rows: int, *jobs: Command) -> float:
        """Runs jobs of `rows` each at once, and gives their rows per second together."""
        began = time.perf_counter()
        for process in [start(job) for job in jobs]:
            if (written := report(process)["durable_rows"]) != rows:
                sys.exit(f"expected {rows} rows, got {written}: {process.args!r}")
        return len(jobs) * rows / (time.perf_counter() - began)

    def best(self, *sides: Callable[[], float]) -> list[float]:
        os.sync()  # Or else the first job's fsync waits for the input to be written.
        rounds = [[side() for side in sides] for _ in range(self.args.rounds)]
        return [max(figures) for figures in zip(*rounds, strict=True)]

    def npy(self) -> Comparison:
        model, batch, files = self.model("mlp"), 256, 8
        rows = batch * self.scaled(400)
        x = self.rng.standard_normal((rows, 784), dtype=np.float32)
        np.save(self.folder / "x.npy", x)
        np.save(self.folder / "batch.npy", x[:batch])
        inputs = self.copies(self.folder / "x.npy", files)

        def job() -> float:
            return self.rate(files * rows, self.job(model, inputs, "out", "--batch-size", batch))

        def bench() -> float:
            flags = ["--feed", f"x={self.folder}/batch.npy", "--seconds", str(3 * self.args.scale)]
            figures = report(start([self.kiln, "bench", str(model), "--json", *flags]))
            return 1000 * batch / figures["median_ms"]

        ours, theirs = self.best(job, bench)
        return Comparison(ours, theirs, "rows/s", least=0.9)

    def devices(self) -> Comparison:
        cores = [f"cpu@{core}" for core in sorted(os.sched_getaffinity(0))[:2]]
        if len(cores) < 2:
            sys.exit("the devices row needs two cores")
        model, batch, files = self.model("mobilenet_v2"), 1, 4
        rows = self.scaled(160)
        np.save(self.folder / "x.npy", self.rng.standard_normal((rows, 224, 224, 3), np.float32))
        inputs = self.copies(self.folder / "x.npy", 2 * files)

        def job(inputs: list[Path], devices: str) -> Command:
            # A separate job may not borrow the other's core for its reading and writing.
            pin = ["taskset", "--cpu-list", devices.replace("cpu@", "")]
            return pin + self.job(
                model, inputs, devices, "--batch-size", batch, "--devices", devices
            )

        ours, theirs = self.best(
            lambda: self.rate(2 * files * rows, job(inputs, ",".join(cores))),
            lambda: self.rate(files * rows, *(job(inputs[:files], core) for core in cores)),
        )
        return Comparison(ours, theirs, "rows/s", least=0.95)

    def csv(self) -> Comparison:
        model, files, rows = self.model("dlrm"), 4, self.scaled(100_000)
        table = pd.concat(
            [
                pd.DataFrame({"id": np.arange(rows)}),
                pd.DataFrame(self.rng.standard_normal((rows, 13)).round(4), columns=DENSE),
                pd.DataFrame(self.rng.integers(0, 10_000, (rows, 26)), columns=SPARSE),
            ],
            axis=1,
        )
        table.to_csv(self.folder / "rows.csv", index=False)
        inputs = self.copies(self.folder / "rows.csv", files)
        binds = ["--bind", "numbers=I1..I13", "--bind", "ids=C1..C26"]
        loop = [sys.executable, HERE / "pandas_loop.py", model, self.folder / "loop.csv", *inputs]

        ours, theirs = self.best(
            lambda: self.rate(files * rows, self.job(model, inputs, "out", *binds)),
            lambda: files * rows / report(start(list(map(str, loop))))["seconds"],
        )
        actual = pd.concat(map(pd.read_csv, sorted((self.folder / "out").glob("part-*.csv"))))
        expected = pd.read_csv(self.folder / "loop.csv")
        np.testing.assert_allclose(actual.to_numpy(), expected.to_numpy(), rtol=0, atol=TOLERANCE)
        return Comparison(ours, theirs, "rows/s", least=3)

    def memory(self) -> Comparison:
        model = self.folder / "negate.pbtxt"
        model.write_text(NEGATE)
        block = pd.DataFrame(self.rng.standard_normal((10_000, 5)).round(4))
        text = block.to_csv(index=False, header=False)

        def peak(blocks: int) -> float:
            with (self.folder / "rows.csv").open("w") as file:
                file.writelines(["id,a,b,c,d\n", *[text] * blocks])
            job = self.job(model, [self.folder / "rows.csv"], "out", "--bind", "x=a,b,c,d")
            job.append("--no-cache")  # Or only the first of the two would compile.
            # A child of this process would count this one's memory as its own first peak.
            timed = ["time", "--format=%M", f"--output={self.folder}/peak", *job]
            self.rate(blocks * len(block), timed)
            return int((self.folder / "peak").read_text()) / 1024

        blocks = self.scaled(100)
        return Comparison(peak(10 * blocks), peak(blocks), "MiB", least=0.9, most=1.1)


ROWS = {"npy": Bench.npy, "devices": Bench.devices, "csv": Bench.csv, "memory": Bench.memory}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--bin", default="build/bin", help="the folder of kiln")
    parser.add_argument("--exports", type=Path, default=EXPORTS)
    parser.add_argument("--rounds", type=int, default=3, help="the sides take this many turns")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.set_defaults(workloads=HERE / "models.py")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    print(f"{'':8}{'job':>12}{'against':>12}{'ratio':>16}  target")
    verdicts = []
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            comparison = ROWS[name](Bench(args, Path(folder)))
        print(f"{name:8}{comparison}", flush=True)
        verdicts.append(comparison.holds())
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
