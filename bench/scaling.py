#!/usr/bin/env python3
"""Checks that the time to compile and run a graph grows linearly with its size.

Needs: pip install -r bench/requirements.txt
Each shape of graph is written at two sizes and given to `kiln run`, on one thread and with no disk
cache. The time is the processor's, for the whole command. It fails on a wrong result, or if a node
of the larger graph costs much more than one of the smaller.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

FLOAT, INT, BOOL = tf.float32, tf.int32, tf.bool
X = np.linspace(0.25, 1, 8, dtype=np.float32)[None]


@dataclass
class Value:
    """A tensor of the graph, and what it must come to."""

    name: str
    array: np.ndarray


class Builder:
    """Writes a GraphDef directly, since TensorFlow's own API is slow at these sizes."""

    def __init__(self, size: int) -> None:
        self.graph = tf.GraphDef()
        self.size = size
        self.rng = np.random.default_rng(0)
        self.x = Value(self.node("Placeholder", dtype=FLOAT), X)

    def has_room(self, reserve: int = 0) -> bool:
        return len(self.graph.node) + reserve < self.size

    def node(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = f"n{len(self.graph.node)}"
        node = self.graph.node.add(name=name, op=op, input=inputs)
        for key, value in attrs.items():
            attr = node.attr[key]
            if isinstance(value, tf.DType):
                attr.type = value.as_datatype_enum
            elif isinstance(value, tf.TensorShape):
                attr.shape.CopyFrom(value.as_proto())
            elif isinstance(value, list):
                attr.list.type.extend(dtype.as_datatype_enum for dtype in value)
            elif isinstance(value, np.ndarray):
                attr.tensor.CopyFrom(tf.make_tensor_proto(value))
            elif isinstance(value, bool):
                attr.b = value
            elif isinstance(value, int):
                attr.i = value
            elif isinstance(value, str):
                attr.s = value.encode()
            else:
                attr.func.name = value.name
        return name

    def constant(self, array: Any, dtype: Any = FLOAT) -> Value:
        array = np.asarray(array, dtype.as_numpy_dtype)
        return Value(self.node("Const", dtype=dtype, value=array), array)

    def random(self, *shape: int) -> Value:
        return self.constant(self.rng.uniform(-0.3, 0.3, shape))

    def apply(self, op: str, function: Callable[..., np.ndarray], *inputs: Value) -> Value:
        name = self.node(op, *(each.name for each in inputs), T=FLOAT)
        return Value(name, function(*(each.array for each in inputs)))

    def add(self, a: Value, b: Value) -> Value:
        return self.apply("AddV2", np.add, a, b)

    def tanh(self, x: Value) -> Value:
        return self.apply("Tanh", np.tanh, x)

    def function(self, python: Callable[..., Any], *dtypes: Any) -> Any:
        specs = [tf.TensorSpec(None, dtype) for dtype in dtypes]
        definition = tf.function(python, autograph=False).get_concrete_function(*specs).function_def
        self.graph.library.function.append(definition)
        return definition.signature

    def branches(self, make: Callable[[Value], Value]) -> list[Value]:
        """Fills the graph with functions of x that do not depend on each other."""
        values: list[Value] = []
        while self.has_room():
            values.append(make(self.add(self.x, self.random(8))))
        return values

    def total(self, terms: list[Value]) -> Value:
        name = self.node("AddN", *(term.name for term in terms), T=FLOAT, N=len(terms))
        return Value(name, np.asarray(np.sum([term.array for term in terms], 0, np.float64)))


def chain(b: Builder) -> Value:
    """Elementwise ops, one after another."""
    y = b.x
    while b.has_room():
        y = b.tanh(b.add(y, b.x))
    return y


def fan_in(b: Builder) -> Value:
    """One sum of very many terms."""
    return b.total(b.branches(b.tanh))


def concat(b: Builder) -> Value:
    """One concatenation of very many parts."""
    parts = b.branches(b.tanh)
    names = [part.name for part in (*parts, b.constant(0, INT))]
    name = b.node("ConcatV2", *names, T=FLOAT, N=len(parts))
    return Value(name, np.concatenate([part.array for part in parts]))


def fan_out(b: Builder) -> Value:
    """One op with very many outputs."""
    count = b.size // 2
    rows = b.add(b.x, b.random(count, 1, 8))
    name = b.node("Unpack", rows.name, T=FLOAT, num=count)
    y = b.x
    for i, row in enumerate(rows.array):
        y = b.tanh(b.add(y, Value(f"{name}:{i}", row)))
    return y


def dense(b: Builder, x: Value) -> Value:
    return b.tanh(b.add(b.apply("MatMul", np.matmul, x, b.random(8, 8)), b.random(8)))


def layers(b: Builder) -> Value:
    """Small dense layers, each with weights of its own."""
    y = b.x
    while b.has_room():
        y = dense(b, y)
    return y


def skips(b: Builder) -> Value:
    """Layers whose results are all kept for a second half, as in a U-Net or a gradient."""
    kept = [b.x]
    while b.has_room(reserve=2 * len(kept)):
        kept.append(dense(b, kept[-1]))
    y, weights = kept.pop(), b.random(8, 8)
    while kept:
        y = b.add(b.apply("MatMul", np.matmul, y, weights), kept.pop())
    return y


def gaps(b: Builder) -> Value:
    """Small values stay and leave holes between them, which the later large ones do not fit."""
    same, widen, narrow = b.random(8, 8), b.random(8, 40), b.random(40, 8)
    values = [b.x]
    while len(values) < b.size // 4:
        values.append(b.add(b.apply("MatMul", np.matmul, values[-1], same), b.x))
    y = values[-1]
    for value in values[::2]:
        y = b.add(b.apply("MatMul", np.matmul, y, same), value)
    for value in reversed(values[1::2]):
        wide = b.apply("MatMul", np.matmul, y, widen)
        y = b.add(b.apply("MatMul", np.matmul, wide, narrow), value)
    return y


def checks(b: Builder) -> Value:
    """A chain in which every value is checked."""
    y = b.x
    while b.has_room():
        y = b.tanh(b.add(y, b.x))
        y.name = b.node("CheckNumerics", y.name, T=FLOAT, message="")
    return y


def through_text(b: Builder, x: Value) -> Value:
    text = b.node("AsString", x.name, T=FLOAT)
    return b.tanh(Value(b.node("StringToNumber", text, out_type=FLOAT), x.array))


def host_ops(b: Builder) -> Value:
    """Numbers to strings and back, with a small cluster after each round trip."""
    y = b.x
    while b.has_room():
        y = b.add(through_text(b, y), b.x)
    return y


def towers(b: Builder) -> Value:
    """The same, side by side."""
    return b.total(b.branches(lambda x: through_text(b, x)))


def variables(b: Builder) -> Value:
    """Each value is assigned to a reference variable of its own, and read from there."""
    y = b.x
    while b.has_room():
        variable = b.node("VariableV2", dtype=FLOAT, shape=tf.TensorShape(X.shape))
        y = b.tanh(b.add(Value(b.node("Assign", variable, y.name, T=FLOAT), y.array), b.x))
    return y


def is_positive(b: Builder, x: Value) -> str:
    total = b.node("Sum", x.name, b.constant([0, 1], INT).name, T=FLOAT)
    return b.node("Greater", total, b.constant(0).name, T=FLOAT)


def ifs(b: Builder) -> Value:
    """Functional conditionals, one after another."""
    attrs = {
        "then_branch": b.function(lambda x: tf.tanh(x), FLOAT),
        "else_branch": b.function(lambda x: -x, FLOAT),
        "_lower_using_switch_merge": True,
    }
    y = b.x
    while b.has_room():
        name = b.node(
            "If", is_positive(b, y), y.name, Tcond=BOOL, Tin=[FLOAT], Tout=[FLOAT], **attrs
        )
        y = b.add(Value(name, np.tanh(y.array)), b.x)
    return y


def switches(b: Builder) -> Value:
    """The same, in TensorFlow 1's form."""
    y = b.x
    while b.has_room():
        switch = b.node("Switch", y.name, is_positive(b, y), T=FLOAT)
        taken = b.tanh(Value(f"{switch}:1", y.array))
        merge = b.node("Merge", b.node("Neg", switch, T=FLOAT), taken.name, T=FLOAT, N=2)
        y = b.add(Value(merge, taken.array), b.x)
    return y


def whiles(b: Builder) -> Value:
    """Loops of two turns, one after another, with a layer after each."""
    attrs = {
        "cond": b.function(lambda i, x: i < 2, INT, FLOAT),
        "body": b.function(lambda i, x: (i + 1, tf.tanh(x)), INT, FLOAT),
        "_lower_using_switch_merge": True,
    }
    y = b.x
    while b.has_room():
        loop = b.node("While", b.constant(0, INT).name, y.name, T=[INT, FLOAT], **attrs)
        y = dense(b, Value(f"{loop}:1", np.tanh(np.tanh(y.array))))
    return y


def frames(b: Builder) -> Value:
    """Loops in TensorFlow 1's form, each of which shrinks its value until the sum is under 3."""
    y, axes, bound = b.x, b.constant([0, 1], INT), b.constant(3)
    while b.has_room():
        frame = {"frame_name": f"after_{y.name}", "is_constant": True}
        inner_axes = b.node("Enter", axes.name, T=INT, **frame)
        inner_bound = b.node("Enter", bound.name, T=FLOAT, **frame)
        first = b.node("Enter", y.name, T=FLOAT, **frame | {"is_constant": False})
        merge = b.node("Merge", first, T=FLOAT, N=2)
        merged = b.graph.node[-1]
        go = b.node("Greater", b.node("Sum", merge, inner_axes, T=FLOAT), inner_bound, T=FLOAT)
        switch = b.node("Switch", merge, b.node("LoopCond", go), T=FLOAT)
        merged.input.append(
            b.node("NextIteration", b.node("Tanh", f"{switch}:1", T=FLOAT), T=FLOAT)
        )
        array = y.array
        while array.sum() > bound.array:
            array = np.tanh(array)
        y = b.tanh(b.add(Value(b.node("Exit", switch, T=FLOAT), array), b.x))
    return y


def calls(b: Builder) -> Value:
    """Calls of one small function."""
    f = b.function(lambda x: tf.tanh(x), FLOAT)
    y = b.x
    while b.has_room():
        name = b.node("PartitionedCall", y.name, Tin=[FLOAT], Tout=[FLOAT], f=f)
        y = b.add(Value(name, np.tanh(y.array)), b.x)
    return y


SHAPES: dict[str, Callable[[Builder], Value]] = {
    shape.__name__: shape
    for shape in (
        *(chain, fan_in, concat, fan_out, layers, skips, gaps, checks),
        *(host_ops, towers, variables, ifs, switches, whiles, frames, calls),
    )
}


def processor_seconds(command: Sequence[object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run(
            list(map(str, command)), check=True, env=os.environ | {"XDG_CACHE_HOME": cache}
        )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(shape: str, size: int, folder: Path, args: argparse.Namespace) -> float:
    builder = Builder(size)
    expected = SHAPES[shape](builder)
    model, feed, out = folder / f"{shape}-{size}.pb", folder / "x.npy", folder / "y.npy"
    model.write_bytes(builder.graph.SerializeToString())
    np.save(feed, X)
    command = [args.bin / "kiln", "run", model, "--feed", f"n0={feed}", "--fetch", expected.name]
    command += ["--threads", 1, "--out", out]
    seconds = min(processor_seconds(command) for _ in range(args.rounds))
    np.testing.assert_allclose(np.load(out), expected.array, rtol=1e-3, atol=1e-4, err_msg=shape)
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--sizes", nargs=2, type=int, default=[10_000, 100_000], metavar="NODES")
    parser.add_argument("--max-growth", type=float, default=1.5, help="of the time for one node")
    parser.add_argument("--rounds", type=int, default=1, help="the best of this many counts")
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the folder of kiln")
    parser.add_argument("--keep", type=Path, help="leave the graphs in this folder")
    args = parser.parse_args()

    small, large = args.sizes
    print(f"{'seconds':10}{small:>10}{large:>10}  growth for each node")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for shape in args.shapes:
            first, second = (measure(shape, size, folder, args) for size in args.sizes)
            growth = (second / large) / (first / small)
            worst = max(worst, growth)
            verdict = "" if growth <= args.max_growth else "  MISS"
            print(f"{shape:10}{first:10.2f}{second:10.2f}{growth:8.2f}{verdict}", flush=True)
    return int(worst > args.max_growth)


if __name__ == "__main__":
    sys.exit(main())
