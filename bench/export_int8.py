"""Quantizes a workload that export.py wrote: export_int8.py FOLDER.

FOLDER/int8 gets TFLite's full-integer model, with float ends, and the same as ONNX. FOLDER/int8-ort
gets ONNX Runtime's own quantization. In each, expected.npy is the output of reference kernels.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnxruntime import quantization


class Calibration:
    def __init__(self, x: np.ndarray) -> None:
        self.left = [{"x:0": x}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


def by_tflite(source: Path, folder: Path, x: np.ndarray) -> np.ndarray:
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        str(source / "model.pb"), ["x"], ["y"], {"x": list(x.shape)}
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[x]]
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    path = folder / "model.tflite"
    path.write_bytes(converter.convert())
    tf2onnx.convert.from_tflite(str(path), opset=18, output_path=str(folder / "model.onnx"))

    reference = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    reference.allocate_tensors()
    reference.set_tensor(reference.get_input_details()[0]["index"], x)
    reference.invoke()
    return np.asarray(reference.get_tensor(reference.get_output_details()[0]["index"]))


def by_onnx_runtime(source: Path, folder: Path, x: np.ndarray) -> np.ndarray:
    path = folder / "model.onnx"
    quantization.quant_pre_process(source / "model.onnx", path, skip_symbolic_shape=True)
    quantization.quantize_static(
        path, path, Calibration(x), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return np.asarray(onnxruntime.InferenceSession(path, options).run(None, {"x:0": x})[0])


def export(source: Path) -> None:
    for name, quantize in (("int8-ort", by_onnx_runtime), ("int8", by_tflite)):
        folder = source / name
        folder.mkdir(exist_ok=True)
        shutil.copy(source / "inputs.npz", folder)
        np.save(
            folder / "expected.npy", quantize(source, folder, np.load(source / "inputs.npz")["x"])
        )


if __name__ == "__main__":
    export(Path(sys.argv[1]))
