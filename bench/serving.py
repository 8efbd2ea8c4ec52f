#!/usr/bin/env python3
"""Measures served models under load, and fails if a target is missed.

Needs: pip install -r bench/requirements.txt; pip install --no-deps tensorflow-serving-api; and
h2load, from Debian's nghttp2-client.
Every request is a gRPC Predict of one row.
"""

import argparse
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from compare import EXPORTS, HERE, exported
from load import Outcome, Server, Workload, serve

Verdicts = Iterator[tuple[str, bool]]

SWAPS = 100
DEADLINE_MS = 250


def swaps(workload: Workload, folder: Path, args: argparse.Namespace) -> Verdicts:
    def load_until(server: Server, done: threading.Event) -> list[Outcome]:
        outcomes = []
        while not done.is_set():
            outcomes.append(server.load(32, 10))
        return outcomes

    with serve(args.kilnd, workload, folder, "--enable_batching") as server:
        server.load(32, args.seconds)
        before = server.resident_mib()
        done = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            clients = pool.submit(load_until, server, done)
            try:
                for version in range(1, SWAPS + 1):
                    workload.publish(folder / "m", version + 1)
                    server.await_line(r"(unloaded)")
                    shutil.rmtree(folder / "m" / str(version))
            finally:
                done.set()
        after = server.resident_mib()
        server.check_answer()
    calls = sum(each.codes.total() for each in clients.result())
    # h2load hangs up on each client's last call.
    failed = sum(
        each.broken + each.codes.total() - each.codes["OK"] - min(each.codes["CANCELLED"], 32)
        for each in clients.result()
    )
    yield f"{failed} of {calls:,} requests failed across {SWAPS} swaps", failed == 0
    yield f"memory went from {before:.1f} to {after:.1f} MiB", abs(after / before - 1) <= 0.1


def batching(workload: Workload, folder: Path, args: argparse.Namespace) -> Verdicts:
    with (
        serve(args.kilnd, workload, folder) as plain,
        serve(args.kilnd, workload, folder, "--enable_batching") as batched,
    ):

        def take_turns(clients: int) -> Iterator[tuple[Outcome, ...]]:
            sides = (plain, batched)
            rounds = [[s.load(clients, args.seconds) for s in sides] for _ in range(args.rounds)]
            return zip(*rounds, strict=True)

        off, on = (max(each.rate for each in side) for side in take_turns(64))
        yield f"64 clients: {on:,.0f}/s against {off:,.0f}/s, {on / off:.2f}x", on >= 3 * off
        off, on = (min(np.median(each.latencies_ms) for each in side) for side in take_turns(1))
        yield f"a lone client: {on:.3f} ms against {off:.3f} ms", on < 1.1 * off


def overload(workload: Workload, folder: Path, args: argparse.Namespace) -> Verdicts:
    """Requests come at a set rate whatever becomes of them, and only a timely answer is useful."""
    clients = 16
    deadline = f"--header=grpc-timeout: {DEADLINE_MS}m"
    peaks, loads = [], []
    with serve(args.kilnd, workload, folder, "--enable_batching") as server:
        for _ in range(args.rounds):
            tries = (server.load(count, args.seconds, deadline) for count in (4, 16, 64))
            peaks.append(max(each.rate_within(DEADLINE_MS) for each in tries))
            flags = [
                f"--rps={args.times * max(peaks) / clients}",
                "--max-concurrent-streams=1000",
                deadline,
            ]
            loads.append(server.load(clients, 2 * args.seconds, *flags))
            time.sleep(args.seconds)  # For the calls that gRPC still holds.
        server.check_answer()
    best = max(loads, key=lambda each: each.rate_within(DEADLINE_MS))
    peak, useful = max(peaks), max(0, best.rate_within(DEADLINE_MS))
    offered = best.codes.total() / best.seconds / peak
    text = f"at {offered:.1f}x its peak of {peak:,.0f}/s, {useful / peak:.0%} of that is useful"
    yield text, offered > 0.9 * args.times and useful > 0.9 * peak


ROWS = {"swaps": swaps, "batching": batching, "overload": overload}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--model", default="mlp", help="a workload of models.py")
    parser.add_argument("--kilnd", type=Path, default=Path("build/bin/kilnd"))
    parser.add_argument("--exports", type=Path, default=EXPORTS)
    parser.add_argument("--rounds", type=int, default=3, help="the sides take this many turns")
    parser.add_argument("--seconds", type=float, default=3.0, help="of each turn")
    parser.add_argument("--times", type=float, default=3.0, help="the overload, over the peak")
    parser.set_defaults(workloads=HERE / "models.py")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    workload = Workload(exported(args.model, args))
    all_met = True
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            for text, met in ROWS[name](workload, Path(folder), args):
                print(f"{'pass' if met else 'MISS'}  {name:10}{text}", flush=True)
                all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
