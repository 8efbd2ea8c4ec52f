"""Operators that today's converter does not write, in models that are put together here."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

Op = schema.BuiltinOperator
rng = np.random.default_rng(0)


def made(kind, **fields):
    table = getattr(schema, kind + "T")()
    for name, value in fields.items():
        assert hasattr(table, name)
        setattr(table, name, value)
    return table


class OneOperator:
    def __init__(self):
        self.tensors, self.buffers, self.feeds = [], [made("Buffer")], {}
        self.intermediates = None

    def tensor(self, shape, dtype="float32", scale=None, zero=0, **fields):
        if scale:
            fields["quantization"] = made("QuantizationParameters", scale=[scale], zeroPoint=[zero])
        dtype = getattr(schema.TensorType, str(dtype).upper())
        self.tensors.append(
            made("Tensor", name=f"t{len(self.tensors)}", shape=shape, type=dtype, **fields)
        )
        return len(self.tensors) - 1

    def constant(self, value, *quantization):
        self.buffers.append(made("Buffer", data=np.frombuffer(value.tobytes(), np.uint8)))
        return self.tensor(value.shape, value.dtype, *quantization, buffer=len(self.buffers) - 1)

    def input(self, value, *quantization):
        index = self.tensor(value.shape, value.dtype, *quantization)
        self.feeds[index] = value
        return index

    def finish(self, code, inputs, outputs, options=None, **fields):
        self.outputs = outputs
        operator = made(
            "Operator", inputs=inputs, outputs=outputs, intermediates=self.intermediates
        )
        if isinstance(code, str):
            operator.customOptions = list(flexbuffers.Dumps(fields))
            code = made(
                "OperatorCode",
                builtinCode=Op.CUSTOM,
                deprecatedBuiltinCode=Op.CUSTOM,
                customCode=code,
            )
        else:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = made(options, **fields)
            code = made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        graph = made(
            "SubGraph",
            tensors=self.tensors,
            inputs=list(self.feeds),
            outputs=outputs,
            operators=[operator],
        )
        model = made(
            "Model", version=3, operatorCodes=[code], subgraphs=[graph], buffers=self.buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        self.content = bytes(builder.Output())

    def assert_agrees(self, load, tolerance):
        interpreter = Interpreter(
            model_content=self.content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        interpreter.allocate_tensors()
        for index, value in self.feeds.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        results = load("m.tflite", self.content)({f"t{i}": x for i, x in self.feeds.items()})
        for index in self.outputs:
            wanted = interpreter.get_tensor(index).astype(float)
            assert wanted.size == 1 or np.ptp(wanted) > 0
            np.testing.assert_allclose(
                results[f"t{index}"].astype(float), wanted, 0, tolerance, strict=True
            )


def floats(*shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def codes(*shape):
    return rng.integers(0, 256, shape).astype(np.uint8)


WINDOW = {
    "strideH": 2,
    "strideW": 1,
    "fusedActivationFunction": schema.ActivationFunctionType.RELU6,
}


@pytest.mark.parametrize(
    ("code", "options", "shape", "fields"),
    [
        (Op.CONV_2D, "Conv2DOptions", (21, 3, 3, 6), WINDOW),
        (Op.CONV_2D, "Conv2DOptions", (21, 1, 1, 6), WINDOW),
        (
            Op.DEPTHWISE_CONV_2D,
            "DepthwiseConv2DOptions",
            (1, 3, 3, 6),
            WINDOW | {"depthMultiplier": 1},
        ),
        (Op.FULLY_CONNECTED, "FullyConnectedOptions", (21, 42), {}),
    ],
)
def test_uint8_weights_have_a_zero_point(load, code, options, shape, fields):
    model = OneOperator()
    channels = shape[3] if code == Op.DEPTHWISE_CONV_2D else shape[0]
    bias = model.constant(rng.integers(-5000, 5000, channels).astype(np.int32), 0.02 * 0.01)
    inputs = [
        model.input(codes(2, 9, 7, 6), 0.02, 101),
        model.constant(codes(*shape), 0.01, 140),
        bias,
    ]
    model.finish(code, inputs, [model.tensor([1], "uint8", 0.07, 60)], options, **fields)
    model.assert_agrees(load, 1)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(
    "variant", ["plain", "time major", "coupled", "peepholes", "projection", "layer norm"]
)
def test_lstm(load, variant, hybrid):
    model = OneOperator()
    batch, turns, features, cells = 3, 5, 7, 8
    width = 4 if variant == "projection" else cells

    def weights(*shape):
        value = floats(*shape)
        return (
            model.constant(np.rint(value * 127).astype(np.int8), 1 / 127)
            if hybrid
            else model.constant(value)
        )

    def gates(make, count=4):
        return [-1 if variant == "coupled" else make(), *[make() for _ in range(count - 1)]]

    def vector(size=cells):
        return model.constant(floats(size))

    x = (
        floats(turns, batch, features)
        if variant == "time major"
        else floats(batch, turns, features)
    )
    inputs = [
        model.input(x),
        *gates(lambda: weights(cells, features)),
        *gates(lambda: weights(cells, width)),
    ]
    inputs += gates(lambda: weights(cells), 3) if variant == "peepholes" else [-1] * 3
    inputs += gates(vector) + (
        [weights(width, cells), vector(width)] if variant == "projection" else [-1] * 2
    )
    inputs += [model.tensor([batch, size], isVariable=True) for size in (width, cells)]
    inputs += gates(vector) if variant == "layer norm" else [-1] * 4
    model.finish(
        Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
        inputs,
        [model.tensor([*x.shape[:2], width])],
        "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
        cellClip=1.5,
        timeMajor=variant == "time major",
    )
    model.assert_agrees(load, 2e-3 if hybrid else 1e-5)


@pytest.mark.parametrize("regular", [False, True])
def test_detection(load, regular):
    model = OneOperator()
    anchors = np.concatenate([floats(60, 2) / 4 + 0.5, floats(60, 2) / 10 + 0.3], 1)
    inputs = [
        model.input(floats(1, 60, 4)),
        model.input(floats(1, 60, 4) / 2 + 0.5),
        model.constant(anchors),
    ]
    model.finish(
        "TFLite_Detection_PostProcess",
        inputs,
        [model.tensor([]) for _ in range(4)],
        max_detections=8,
        max_classes_per_detection=1,
        detections_per_class=3,
        use_regular_nms=regular,
        nms_score_threshold=0.3,
        nms_iou_threshold=0.4,
        num_classes=3,
        y_scale=10.0,
        x_scale=10.0,
        h_scale=5.0,
        w_scale=5.0,
    )
    model.assert_agrees(load, 1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("fields", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_resize_finds_the_positions_that_tflite_does(load, dtype, fields):
    model = OneOperator()
    inputs = [
        model.input(codes(1, 33, 6, 2).astype(dtype), 0.1),
        model.constant(np.int32([300, 17])),
    ]
    model.finish(
        Op.RESIZE_BILINEAR,
        inputs,
        [model.tensor([1], dtype, 0.1)],
        "ResizeBilinearOptions",
        **fields,
    )
    model.assert_agrees(load, 1)


def test_a_fully_connected_layer_takes_a_vector(load):
    model = OneOperator()
    inputs = [model.input(floats(6)), model.constant(floats(3, 6)), -1]
    model.finish(
        Op.FULLY_CONNECTED, inputs, [model.tensor([1])], "FullyConnectedOptions", keepNumDims=True
    )
    model.assert_agrees(load, 1e-6)


def test_a_cast_saturates(load):
    model = OneOperator()
    model.finish(
        Op.CAST, [model.input(floats(20) * 400)], [model.tensor([20], "uint8")], "CastOptions"
    )
    model.assert_agrees(load, 0)


def test_an_axis_may_be_a_vector(load):
    model = OneOperator()
    inputs = [model.input(floats(2, 4)), model.constant(np.int32([1]))]
    model.finish(Op.CUMSUM, inputs, [model.tensor([2, 4])], "CumsumOptions")
    model.assert_agrees(load, 1e-6)


def test_outputs_of_one_name_are_both_given(load):
    model = OneOperator()
    inputs = [model.constant(np.array(0, np.int32)), model.input(np.float32([1, 2]))]
    outputs = [model.tensor([1]), model.tensor([1])]
    model.tensors[3].name = "t2"
    model.finish(Op.SPLIT, inputs, outputs, "SplitOptions", numSplits=2)
    assert load("m.tflite", model.content)(model.feeds[1]) == {"t2": [1], "t2#3": [2]}


def test_a_full_integer_lstm(load):
    model = OneOperator()

    def signed(*shape):
        return rng.integers(-127, 128, shape).astype(np.int8)

    inputs = [model.input(signed(2, 5, 8), 1 / 128, 3)]
    inputs += [model.constant(signed(8, 8), 0.004) for _ in range(8)] + [-1] * 3
    inputs += [model.constant(signed(8).astype(np.int32) * 70, 0.004 / 128) for _ in range(4)] + [
        -1
    ] * 2
    inputs += [
        model.tensor([2, 8], *kind, isVariable=True)
        for kind in [("int8", 1 / 128, -4), ("int16", 2**-12)]
    ]
    model.intermediates = [model.tensor([0], "int16", 2**-12) for _ in range(4)] + [
        model.tensor([0], "int8", 1 / 128, -4)
    ]
    model.finish(
        Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
        inputs + [-1] * 4,
        [model.tensor([2, 5, 8], "int8", 1 / 128, -4)],
        "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
    )
    model.assert_agrees(load, 1)
