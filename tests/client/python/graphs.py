"""Text GraphDefs, so that the tests need no TensorFlow."""

from graphkiln import _dtypes
from graphkiln._protos import pb


def dt(dtype):
    enum = pb.TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type
    return enum.values_by_number[_dtypes.NUMBERS[dtype]].name


def dims(shape):
    return "".join(f"dim {{ size: {-1 if size is None else size} }}" for size in shape)


def node(name, op, *inputs, device="", **attrs):
    """Each attribute is the text of an AttrValue."""
    text = "".join(f' input: "{source}"' for source in inputs)
    text += "".join(f' attr {{ key: "{key}" value {{ {attrs[key]} }} }}' for key in attrs)
    return f'node {{ name: "{name}" op: "{op}" device: "{device}"{text} }}\n'


FLOAT = "type: DT_FLOAT"


def op(name, kind, *inputs, **attrs):
    return node(name, kind, *inputs, T=FLOAT, **attrs)


def placeholder(name, dtype="float32", shape=None):
    declared = "unknown_rank: true" if shape is None else dims(shape)
    return node(name, "Placeholder", dtype=f"type: {dt(dtype)}", shape=f"shape {{ {declared} }}")


def const(name, values, shape=(), dtype="float32"):
    field = {"float32": "float_val", "int32": "int_val", "string": "string_val"}[dtype]
    tensor = f"dtype: {dt(dtype)} tensor_shape {{ {dims(shape)} }} {field}: {values!r}"
    return node(name, "Const", dtype=f"type: {dt(dtype)}", value=f"tensor {{ {tensor} }}")


def variable(name):
    handle = node(name, "VarHandleOp", dtype=FLOAT, shape="shape {}", shared_name=f's: "{name}"')
    return handle + node(f"{name}/read", "ReadVariableOp", name, dtype=FLOAT)


def echo(dtype="float32"):
    return placeholder("x", dtype) + node("y", "Identity", "x", T=f"type: {dt(dtype)}")


def linear(batch=None):
    """score = x · [1, 10, 100]."""
    return (
        placeholder("x", shape=[batch, 3])
        + const("w", [1, 10, 100], [3, 1])
        + op("score", "MatMul", "x", "w")
    )


# `early` is -x at once. `never` waits for a loop that adds that to 0 while the sum is under 1.
ENDLESS = (
    placeholder("x", shape=[])
    + op("early", "Neg", "x")
    + const("zero", 0)
    + const("one", 1)
    + op("enter", "Enter", "zero", frame_name='s: "f"')
    + op("step", "Enter", "early", frame_name='s: "f"', is_constant="b: true")
    + op("limit", "Enter", "one", frame_name='s: "f"', is_constant="b: true")
    + op("merge", "Merge", "enter", "next", N="i: 2")
    + op("less", "Less", "merge", "limit")
    + node("cond", "LoopCond", "less")
    + op("switch", "Switch", "merge", "cond")
    + op("add", "AddV2", "switch:1", "step")
    + op("next", "NextIteration", "add")
    + op("never", "Exit", "switch")
)

_FLOATS = "list { type: DT_FLOAT }"

# y = w * x + b, where w is a variable that `save` and `restore` keep at `prefix`.
SCALE = (
    placeholder("x")
    + placeholder("b")
    + variable("w")
    + op("product", "Mul", "w/read", "x")
    + op("y", "AddV2", "product", "b")
    + node("assign", "AssignVariableOp", "w", "x", dtype=FLOAT)
    + const("prefix", "", dtype="string")
    + const("key", "w", [1], "string")
    + const("whole", "", [1], "string")
    + node("save", "SaveV2", "prefix", "key", "whole", "x", dtypes=_FLOATS)
    + node("saved", "RestoreV2", "prefix", "key", "whole", dtypes=_FLOATS)
    + node("restore", "AssignVariableOp", "w", "saved", dtype=FLOAT)
)
SCALE_META_GRAPH = f"""
  meta_info_def {{ tags: "serve" }}
  graph_def {{ {SCALE} }}
  saver_def {{ filename_tensor_name: "prefix:0" restore_op_name: "restore" }}
"""
SCALE_SIGNATURES = """
  signature_def { key: "serving_default" value {
    inputs { key: "in" value { name: "x:0" dtype: DT_FLOAT tensor_shape { dim { size: -1 } } } }
    inputs { key: "bias" value { name: "b:0" dtype: DT_FLOAT tensor_shape {} } }
    defaults { key: "bias" value { dtype: DT_FLOAT float_val: 100 } }
    outputs { key: "out" value { name: "y:0" dtype: DT_FLOAT tensor_shape { unknown_rank: true } } }
  } }
  signature_def { key: "weight" value {
    outputs { key: "w" value { name: "w/read:0" dtype: DT_FLOAT } }
  } }
"""
