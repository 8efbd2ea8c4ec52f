"""Saves every tensor that TensorFlow computes in one run of a model, for `kiln check --against`.

    python scripts/dump_tensors.py MODEL --feed x=x.npy --out tf.npz
    kiln check MODEL --feed x=x.npy --against tf.npz

It sees the graph as `kiln check` does: calls are inlined under their caller's name, a loop or an If
is one node, and a random op that has no seeds gets 1 for both. It needs TensorFlow 2.
"""

import argparse
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2
from tensorflow.python.framework import function_def_to_graph, op_def_registry

tf1 = tf.compat.v1
Proto = Any

# How much deeper in loops a node's inputs are than its outputs.
FRAME_STEPS = {"Exit": 1, "RefExit": 1, "Enter": -1, "RefEnter": -1}
CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def parse(path: Path, proto: Proto) -> Proto:
    try:
        proto.ParseFromString(path.read_bytes())
    except message.DecodeError:
        proto.Clear()
        text_format.Parse(path.read_text(encoding="utf-8-sig"), proto)
    return proto


def read_model(path: Path, tags: set[str]) -> tuple[Proto, Path]:
    """Returns the MetaGraphDef and its checkpoint's prefix."""
    if path.is_dir():
        file = min(path.glob("saved_model.pb*"))
        graphs = parse(file, saved_model_pb2.SavedModel()).meta_graphs
        tagged = [g for g in graphs if len(graphs) == 1 or set(g.meta_info_def.tags) == tags]
        if not tagged:
            raise SystemExit(f"{path} has no MetaGraph with the tags {sorted(tags)}")
        return tagged[0], path / "variables" / "variables"
    if path.suffix == ".meta":
        return parse(path, meta_graph_pb2.MetaGraphDef()), path.with_suffix("")
    return meta_graph_pb2.MetaGraphDef(graph_def=parse(path, tf1.GraphDef())), path


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def seed(node: Proto) -> None:
    op = op_def_registry.get(node.op)
    takes_seeds = op is not None and any(attr.name == "seed2" for attr in op.attr)
    if takes_seeds and node.attr["seed"].i == node.attr["seed2"].i == 0:
        node.attr["seed"].i = node.attr["seed2"].i = 1


def inline(call: Proto, function: Proto, graph: Proto) -> list[Proto]:
    """Adds the function's nodes to `graph` and returns them; `call` is left passing results on."""
    body, flat_names = function_def_to_graph.function_def_to_graph_def(function)
    arguments = dict(zip((a.name for a in function.signature.input_arg), call.input, strict=False))
    controls = [name for name in call.input if name.startswith("^")]

    def scoped(name: str) -> str:
        return f"^{call.name}/{name[1:]}" if name.startswith("^") else f"{call.name}/{name}"

    added = []
    for source in body.node:
        node = graph.node.add(name=scoped(source.name), op=source.op, attr=source.attr)
        node.input.extend(map(scoped, source.input))
        if source.name in arguments:
            dtype = source.attr["dtype"].type
            node.op = "Identity"
            node.attr.clear()
            node.attr["T"].type = dtype
            node.input.append(arguments[source.name])
        if source.name in arguments or not source.input:
            node.input.extend(controls)
        added.append(node)
    outputs = function.signature.output_arg
    call.op = "IdentityN" if outputs else "NoOp"
    call.attr.clear()
    if outputs:
        call.attr["T"].list.type.extend(output.type for output in outputs)
    call.input[:] = [scoped(flat_names[function.ret[output.name]]) for output in outputs]
    call.input.extend(scoped(f"^{name}") for name in function.control_ret.values())
    return added


def expand(graph: Proto, feeds: set[str], fetches: list[str]) -> list[str]:
    """Inlines the calls that the fetches need, and names the needed nodes outside all loops."""
    nodes = {node.name: node for node in graph.node}
    functions = {function.signature.name: function for function in graph.library.function}
    depths: dict[str, int] = {}
    pending = [(name, 0) for name in fetches]
    while pending:
        name, depth = pending.pop()
        node = nodes[name.lstrip("^").partition(":")[0]]
        if tensor_name(name) in feeds or node.name in depths:
            continue
        depths[node.name] = depth
        if node.op in CALLS:
            added = inline(node, functions[node.attr["f"].func.name], graph)
            nodes.update((each.name, each) for each in added)
        pending += [(source, depth + FRAME_STEPS.get(node.op, 0)) for source in node.input]
    return [name for name, depth in depths.items() if depth == 0]


def load(session: Any, meta_graph: Proto, prefix: Path) -> None:
    """Restores the variables and fills the tables."""
    collections = meta_graph.collection_def
    assets = list(meta_graph.asset_file_def) or [
        meta_graph_pb2.AssetFileDef.FromString(packed.value)
        for packed in collections["saved_model_assets"].any_list.value
    ]
    paths = {a.tensor_info.name: str(prefix.parent.parent / "assets" / a.filename) for a in assets}
    saver = meta_graph.saver_def
    if Path(f"{prefix}.index").exists():
        session.run(saver.restore_op_name, paths | {saver.filename_tensor_name: str(prefix)})
    init = meta_graph.signature_def["__saved_model_init_op"].outputs.values()
    for names in (
        [output.name for output in init],
        collections["saved_model_main_op"].node_list.value,
        collections["legacy_init_op"].node_list.value,
        collections["table_initializer"].node_list.value,
    ):
        if names:
            session.run(list(names), paths)
            return


def guarded(tensor: Any) -> Any:
    """Returns (value, 0), or (nothing, 1) if the tensor is in a branch that is not taken."""
    with tf.control_dependencies([tensor]):
        after = tf.raw_ops.ControlTrigger()
    with tf.control_dependencies([after]):
        nothing = tf.constant([], tensor.dtype.base_dtype)
    return tuple(tf.raw_ops.Merge(inputs=[tf.identity(tensor), nothing]))


def run(model: Proto, prefix: Path, feeds: dict[str, Any], fetches: list[str]) -> dict[str, Any]:
    graph_def = model.graph_def
    for node in [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]:
        node.device = ""
        seed(node)
    with tf.Graph().as_default():  # Inlining looks nested functions up in the default graph.
        tf1.import_graph_def(tf1.GraphDef(library=graph_def.library))
        names = expand(graph_def, set(feeds), fetches)
    config = tf1.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf1.OptimizerOptions.L0
    with tf.Graph().as_default() as graph, tf1.Session(config=config) as session:
        tf1.import_graph_def(graph_def, name="")
        ops = [graph.get_operation_by_name(name) for name in names]
        watched = {
            tensor.name: guarded(tensor)
            for op in ops
            for tensor in op.outputs
            if op.type != "Const"
            and tensor.dtype not in (tf.resource, tf.variant)
            and tensor.dtype == tensor.dtype.base_dtype  # Not a reference to a variable.
            and tensor.name not in feeds
        }
        load(session, model, prefix)
        values = session.run(watched, feeds)
        fed = {
            name: np.asarray(value, graph.get_tensor_by_name(name).dtype.as_numpy_dtype)
            for name, value in feeds.items()
        }
    return fed | {name: value for name, (value, side) in values.items() if side == 0}


def save(path: Path, tensors: dict[str, Any]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in tensors.items():
            array = np.asarray(value)
            if array.dtype == object:
                texts = [tf.compat.as_bytes(text) for text in array.flat]
                array = np.array(texts, dtype=bytes).reshape(array.shape)
            elif array.dtype.name == "bfloat16":
                array = array.astype(np.float32)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a GraphDef, a SavedModel's folder, or a .meta")
    parser.add_argument("--signature", help="use this signature's keys [serving_default]")
    parser.add_argument("--tags", default="serve", help="choose among a SavedModel's graphs")
    parser.add_argument("--feed", action="append", default=[], metavar="NAME=FILE.npy")
    parser.add_argument("--fetch", action="append", metavar="NAME", help="[the signature's]")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.npz")
    args = parser.parse_args()

    model, prefix = read_model(args.model, set(args.tags.split(",")))
    offered = [name for name in model.signature_def if not name.startswith("__saved_model_")]
    if args.signature and args.signature not in offered:
        parser.error(f"the model's signatures are {offered}")
    chosen = args.signature or (offered[0] if len(offered) == 1 else "serving_default")
    signature = model.signature_def[chosen]

    def find(name: str, keys: Proto) -> str:
        return tensor_name(keys[name].name if name in keys else name)

    pairs = (feed.split("=", 1) for feed in args.feed)
    feeds = {find(name, signature.inputs): np.load(file) for name, file in pairs}
    fetches = {name: find(name, signature.outputs) for name in args.fetch or signature.outputs}
    if not fetches:
        parser.error("name a tensor with --fetch, or a --signature")
    tensors = run(model, prefix, feeds, list(fetches.values()))
    tensors |= {key: tensors[name] for key, name in fetches.items() if name in tensors}
    save(args.out, tensors)
    print(f"wrote {len(tensors)} tensors to {args.out}")


if __name__ == "__main__":
    main()
