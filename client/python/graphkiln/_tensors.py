"""Arrays to and from TensorProto, whose content may travel apart from it."""

import itertools
import math

import numpy as np

from graphkiln import _dtypes
from graphkiln._dtypes import Array
from graphkiln._protos import Message
from graphkiln.errors import UnimplementedError


def encode(value: object, dtype: str | None, head: Message) -> memoryview:
    """Writes dtype and shape to the TensorProto `head`, and returns the bytes of its content."""
    array, dtype = _dtypes.convert(value, dtype)
    head.dtype = _dtypes.NUMBERS[dtype]
    for size in array.shape:
        head.tensor_shape.dim.add(size=size)
    if dtype == "string":
        strings = array.ravel().tolist()
        return memoryview(b"".join([_encode_varints(list(map(len, strings))), *strings]))
    if dtype == "bfloat16":
        array = _dtypes.to_bfloat16_bits(array)
    return array.ravel().view(np.uint8).data


def decode(head: Message, content: Array | None = None) -> Array:
    """A writable array. It takes over the bytes `content`, or else copies those in `head`."""
    if content is None:
        content = np.frombuffer(head.tensor_content, np.uint8).copy()
    shape = [dim.size for dim in head.tensor_shape.dim]
    dtype = _dtypes.NAMES.get(head.dtype)
    if dtype is None:
        raise UnimplementedError(f"this client cannot read tensors of DataType {head.dtype}")
    if dtype == "string":
        return _decode_strings(content.tobytes(), math.prod(shape)).reshape(shape)
    if dtype == "bfloat16":
        return _dtypes.from_bfloat16_bits(content.view(np.uint16).reshape(shape))
    return content.view(_dtypes.STORAGE.get(dtype, dtype)).reshape(shape)


def _encode_varints(values: list[int]) -> bytes:
    encoded = bytearray()
    for value in values:
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _decode_strings(content: bytes, count: int) -> Array:
    lengths: list[int] = []
    position = length = shift = 0
    while len(lengths) < count:
        byte = content[position]
        position += 1
        length |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            lengths.append(length)
            length = shift = 0
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=position))
    return np.fromiter((content[start:end] for start, end in bounds), object, count)
