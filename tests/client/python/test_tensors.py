import sys

import graphkiln
import graphs
import ml_dtypes
import numpy as np
import pytest
from graphkiln import _dtypes, _runs
from numpy.testing import assert_array_equal

NUMERIC = [name for name in _dtypes.NUMBERS if name != "string"]


@pytest.fixture
def echo(client):
    return lambda dtype, x: client.run(graphkiln.Graph(graphs.echo(dtype)), {"x": x}, "y")["y"]


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (3, 5)])
def test_every_dtype_and_shape_comes_back(echo, dtype, shape):
    stored = dtype.removeprefix("q")  # Quantized tensors are plain integers.
    x = np.asarray(np.random.default_rng(1).integers(0, 100, shape)).astype(stored)
    y = echo(dtype, x)
    assert_array_equal(y, x, strict=True)
    assert y.flags.writeable


def test_any_layout_is_read_in_row_order(echo):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    for view in (x.T, x[::-1, ::2], x[:, 1], x.astype(">f4"), np.broadcast_to(x[0, :1], (5,))):
        assert_array_equal(echo("float32", view), view)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ("é", "é".encode()),
        (b"a\0", b"a\0"),
        ([["", "a\0"], [b"\xff\0", "b" * 20000]], [[b"", b"a\0"], [b"\xff\0", b"b" * 20000]]),
        (np.array(["a", "bc"]), [b"a", b"bc"]),
        (np.array([[b"a", b"b"], [b"c", b"d"]], object).T, [[b"a", b"c"], [b"b", b"d"]]),
        ([], []),
    ],
)
def test_strings_keep_every_byte(echo, x, expected):
    assert echo("string", x).tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "string"])
def test_large_tensors_travel_in_chunks(client, dtype):
    graph = graphkiln.Graph(
        graphs.echo(dtype) + graphs.placeholder("z") + graphs.op("minus", "Neg", "z")
    )
    x = np.arange(_runs.CHUNK_BYTES * 3 // 4 + 1, dtype=np.float32)
    x = x if dtype == "float32" else np.array([x.tobytes(), b"end"], object)
    z = np.arange(_runs.CHUNK_BYTES, dtype=np.float32)
    results = client.run(graph, {"x": x, "z": z}, ["y", "minus"])
    assert_array_equal(results["y"], x)
    assert_array_equal(results["minus"], -z)


@pytest.mark.heavy
def test_a_tensor_may_pass_2_gib(echo):
    x = np.zeros(2**31 + 5, np.uint8)
    x[[0, 2**31 - 1, -1]] = 1, 2, 3
    y = echo("uint8", x)
    assert (y.shape, np.count_nonzero(y), *y[[0, 2**31 - 1, -1]]) == (x.shape, 3, 1, 2, 3)


def rows(*values):
    return np.fromiter(map(np.array, values), object)


@pytest.mark.parametrize(
    ("dtype", "x", "expected"),
    [
        ("float32", [0.1, 2, True], [np.float32(0.1), 2, 1]),
        ("float32", [np.inf, np.nan], [np.inf, np.nan]),
        ("float64", 10**30, 1e30),
        ("float32", rows([1, 2], [3, 4]), [[1, 2], [3, 4]]),
        ("float32", np.ones(1, ml_dtypes.bfloat16), [1]),
        ("int32", np.array([2.0, -3.0]), [2, -3]),
        ("int64", [2**62 + 1, 2.0], [2**62 + 1, 2]),
        ("uint64", [2**64 - 1, 1], np.array([2**64 - 1, 1], np.uint64)),
        ("int64", [], []),
        ("bool", [0, 1], [False, True]),
        ("complex64", [1, 2j], [1, 2j]),
    ],
)
def test_feeds_take_the_dtype_of_their_input(echo, dtype, x, expected):
    assert_array_equal(echo(dtype, x), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "x", "message"),
    [
        ("int32", [1, 1.5], "cannot hold 1.5"),
        ("int32", np.array([2**31]), "cannot hold 2147483648"),
        ("int64", np.array([2.0**63]), "cannot hold"),
        ("int64", np.array([2**63], np.uint64), "cannot hold"),
        ("uint64", np.array([-1]), "cannot hold -1"),
        ("int64", 2**70, "cannot convert to int64"),
        ("int32", np.array([np.nan]), "cannot hold nan"),
        ("bool", 2, "cannot hold 2"),
        ("float16", 70000, "cannot hold 70000"),
        ("float32", 1e300, "cannot hold 1e\\+300"),
        ("bfloat16", 3.4e38, "cannot hold"),
        ("float32", 1j, "got complex128"),
        ("float32", ["1"], "got '1'"),
        ("float32", [1, None], "got None"),
        ("float32", [[1], [2, 3]], "equal length"),
        ("float32", rows([1], [2, 3]), "equal length"),
        ("float32", np.ma.array([1, 2], mask=[0, 1]), "masked"),
        ("int64", np.datetime64("2020"), "got datetime64"),
        ("string", ["a", 1], "expected strings, got 1"),
    ],
)
def test_a_conversion_that_would_change_a_value_is_refused(echo, dtype, x, message):
    with pytest.raises(graphkiln.InvalidArgumentError, match=f'feed "x": .*{message}') as caught:
        echo(dtype, x)
    assert caught.value.node == "x"


def test_bfloat16_rounds_to_even_and_needs_no_ml_dtypes(echo, monkeypatch):
    x = np.random.default_rng(2).standard_normal(1000).astype(np.float32)
    x[:5] = 1 + 2**-8, 1 + 3 * 2**-8, np.nan, -np.inf, 0
    expected = x.astype(ml_dtypes.bfloat16).astype(np.float32)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert_array_equal(echo("bfloat16", x), expected, strict=True)
    assert_array_equal(echo("bfloat16", 1.5), np.array(1.5, np.float32), strict=True)
