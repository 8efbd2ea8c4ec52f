"""Scores Parquet files on a Ray cluster, or on this machine if there is none.

python examples/score_parquet.py MODEL data/ scores/ --bind dense=age,income --keep id
"""

import argparse
from pathlib import Path

import ray
from graphkiln.ray import Predictor


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores Parquet files with Ray Data.")
    parser.add_argument("model", type=Path, help="at the same path on every node")
    parser.add_argument("input", help="a Parquet file, or a folder of them")
    parser.add_argument("output", help="a folder for Parquet files")
    parser.add_argument("--bind", action="append", default=[], metavar="INPUT=COLUMN,...")
    parser.add_argument("--keep", action="append", metavar="COLUMN", help="by default, all")
    parser.add_argument("--actors", type=int, help="by default, as many as the work and CPUs allow")
    parser.add_argument("--cpus", type=int, default=1, help="for each actor")
    parser.add_argument("--batch-size", type=int, default=4096)
    args = parser.parse_args()
    bind = {name: columns.split(",") for name, _, columns in (b.partition("=") for b in args.bind)}

    ray.data.read_parquet(args.input).map_batches(
        Predictor,
        fn_constructor_args=[args.model.absolute()],
        fn_constructor_kwargs={"bind": bind, "keep": args.keep},
        compute=ray.data.ActorPoolStrategy(size=args.actors),
        num_cpus=args.cpus,
        batch_size=args.batch_size,
    ).write_parquet(args.output)


if __name__ == "__main__":
    main()
