"""Element types, and the conversion of what users feed."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphkiln.errors import InvalidArgumentError

Array = NDArray[Any]

# By their numbers in proto/tensor.proto. Those of no other table here are NumPy's names,
# but for "string" and "bfloat16".
NAMES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    7: "string",
    8: "complex64",
    9: "int64",
    10: "bool",
    11: "qint8",
    12: "quint8",
    13: "qint32",
    14: "bfloat16",
    15: "qint16",
    16: "quint16",
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
}
NUMBERS = {name: number for number, name in NAMES.items()}
# Quantized tensors are given and taken as plain integers.
STORAGE = {name: name[1:] for name in NUMBERS if name.startswith("q")}
# NumPy works `dtype.name` out in Python, which takes as long as the rest of a small feed.
_PLAIN = {np.dtype(name): name for name in NUMBERS if name not in ("string", "bfloat16", *STORAGE)}


def convert(value: object, dtype: str | None) -> tuple[Array, str]:
    """`value` as an array of `dtype`, or else of its own type, and the name of that.

    Numbers may be rounded to a floating type. Whatever else would change a value is refused.
    Strings become bytes objects, and bfloat16 the float32 of the same value.
    """
    if type(value) is np.ndarray and (own := _PLAIN.get(value.dtype)) and dtype in (own, None):
        return value, own
    if dtype is not None and dtype in STORAGE:
        return convert(value, STORAGE[dtype])[0], dtype
    array = _to_array(value, dtype)
    dtype = dtype or _infer(array)
    if dtype == "string":
        return _to_strings(array), dtype
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    kinds = "biufcO" if dtype.startswith("complex") else "biufO"
    if array.dtype.kind not in kinds:
        raise InvalidArgumentError(f"expected {dtype}, got {array.dtype}")
    if array.dtype.kind == "O":
        for item in array.flat:
            if not isinstance(item, numbers.Number | np.bool_):
                raise InvalidArgumentError(f"expected {dtype}, got {item!r:.60}")
    try:
        with np.errstate(all="ignore"):
            return _cast(array, dtype), dtype
    except (OverflowError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"cannot convert to {dtype}: {error}") from None


def _to_array(value: object, dtype: str | None) -> Array:
    if np.ma.is_masked(value):
        raise InvalidArgumentError("some elements are masked: fill them first")
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.size > 0:
        value = value.tolist()  # A column of a table may hold an array for each row.
    # Left to itself, NumPy drops the zeros that end a string, and may round large integers.
    is_plain = isinstance(value, list | tuple | str | bytes)
    try:
        if is_plain and dtype == "string":
            return np.array(value, dtype=object)
        array = np.asarray(value)
    except ValueError:
        raise InvalidArgumentError("expected rows of equal length") from None
    is_lossy = array.dtype.kind in "SU" or (array.dtype.kind == "f" and "int" in (dtype or ""))
    return np.array(value, dtype=object) if is_plain and is_lossy else array


def _infer(array: Array) -> str:
    if array.dtype.kind in "OSUT":
        return "string"
    if array.dtype.name not in NUMBERS:
        raise InvalidArgumentError(f"no tensor holds {array.dtype}")
    return str(array.dtype.name)


def _to_strings(array: Array) -> Array:
    strings = np.empty(array.size, object)
    for i, item in enumerate(array.ravel().tolist()):
        if not isinstance(item, str | bytes):
            raise InvalidArgumentError(f"expected strings, got {item!r:.60}")
        strings[i] = item.encode(errors="surrogateescape") if isinstance(item, str) else item
    return strings.reshape(array.shape)


def _cast(array: Array, dtype: str) -> Array:
    wrong: Any
    if dtype == "bool" or "int" in dtype:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        result = array.astype(dtype)
        wrong = result != array
        if array.size > 0 and not wrong.any():
            # NumPy may have compared them as floats; Python compares exactly.
            for extreme in (array.argmin(), array.argmax()):
                if not low <= int(array.flat[extreme]) <= high:
                    raise ValueError(f"it cannot hold {array.flat[extreme]}")
    else:
        if array.dtype.kind == "O":
            array = array.astype(complex if dtype.startswith("complex") else float)
        result = array.astype("float32" if dtype == "bfloat16" else dtype)
        if dtype == "bfloat16":
            result = _round_to_bfloat16(result)
        wrong = np.isinf(result) & np.isfinite(array)
    if wrong.any():
        raise ValueError(f"it cannot hold {array.flat[wrong.argmax()]}")
    return result


def _round_to_bfloat16(values: Array) -> Array:
    bits = values.view(np.uint32)
    one, half = np.uint32(1), np.uint32(16)
    nearest_even = (bits + np.uint32(0x7FFF) + ((bits >> half) & one)) >> half << half
    return np.where(np.isnan(values), np.float32("nan"), nearest_even.view(np.float32))


def to_bfloat16_bits(values: Array) -> Array:
    """`values` are what `convert` gives for bfloat16."""
    return np.asarray(values.view(np.uint32) >> np.uint32(16), np.uint16)


def from_bfloat16_bits(bits: Array) -> Array:
    """As ml_dtypes' bfloat16 where that is installed, and otherwise as float32."""
    try:
        import ml_dtypes
    except ImportError:
        return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return np.asarray(bits.view(ml_dtypes.bfloat16))
