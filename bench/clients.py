#!/usr/bin/env python3
"""Measures kilnd's throughput against the number of clients that call it at once.

Each client is a thread that calls through TensorFlow's session, again as soon as it has its answer.
The clients share the daemon's cores, so a small model mostly measures them.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import engines
import numpy as np

TOLERANCE = 1e-4  # Of the largest expected value.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="workloads that compare.py exported")
    parser.add_argument("--clients", nargs="+", type=int, default=[1, 2, 4, 8, 16, 32])
    parser.add_argument("--seconds", type=float, default=2.0, help="for each number of clients")
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the folder of kilnd")
    return parser.parse_args()


def call_until(end: float, run: engines.Run, inputs: engines.Inputs) -> list[float]:
    """One client's latencies, in milliseconds."""
    times: list[float] = []
    while not times or time.perf_counter() < end:
        times.append(engines.milliseconds(partial(run, inputs)))
    return times


def measure(target: str, folder: Path, args: argparse.Namespace) -> bool:
    """Prints a table, unless the output is wrong."""
    inputs = dict(np.load(folder / "inputs.npz"))
    run = engines.session(0, target)(folder)
    if not engines.error(folder, run(inputs)) <= TOLERANCE:
        return False  # An exception would keep the session, whose closing waits for the daemon.
    print(f"\n{folder.name:16}{'runs/s':>10}{'median ms':>12}{'p99 ms':>10}")
    for clients in args.clients:
        start = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            end = start + args.seconds
            calls = [pool.submit(call_until, end, run, inputs) for _ in range(clients)]
        times = np.concatenate([call.result() for call in calls])
        rate = len(times) / (time.perf_counter() - start)
        median, p99 = np.percentile(times, [50, 99])
        print(f"{clients:8} clients{rate:10.0f}{median:12.2f}{p99:10.2f}", flush=True)
    return True


def main() -> None:
    args = parse_arguments()
    with engines.served(lambda address: [str(args.bin / "kilnd"), "--listen", address]) as (to, _):
        for folder in args.folders:
            if not measure(to, folder, args):
                raise SystemExit(f"{folder.name}: the output is wrong")


if __name__ == "__main__":
    main()
