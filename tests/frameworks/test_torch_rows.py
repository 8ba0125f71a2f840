"""The row quantizer against its formula as PyTorch computes it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import exint
from bench.operators import dequantize_in_torch, quantize_in_torch

ROOT = Path(__file__).resolve().parents[2]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    leading=st.lists(st.integers(0, 4), max_size=3) | st.just([2, 1, 1] * 3),
    length=st.integers(1, 200) | st.just(4099),
    bits=st.integers(1, 8),
    dtype=st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
    spread=st.sampled_from([0, 1e-40, 1e-6, 1, 8, 1e4]),
)
def test_rows_follow_the_formula(seed, leading, length, bits, dtype, spread):
    x = spread * torch.randn(length, *leading, generator=torch.Generator().manual_seed(seed))
    x = (x.round() if spread == 8 else x).to(dtype).movedim(0, -1)  # small integers make ties
    high, low, codes = want = quantize_in_torch(x.float(), bits)
    torch.testing.assert_close(exint.torch.quantize_rows(x.contiguous() if seed % 2 else x, bits), want, rtol=0, atol=0)
    values = exint.torch.dequantize_rows(codes, high, low, bits)
    torch.testing.assert_close(values, dequantize_in_torch(codes, high, low, bits), rtol=0, atol=0)
    assert (exint.quantize_rows(x.float().numpy(), bits).codes() == codes.numpy()).all()


@pytest.mark.parametrize(("bits", "group_size", "length"), [(4, 32, 64), (3, 8, 21), (8, None, 5), (1, 100, 9)])
def test_groups_packing_and_int8_codes(bits, group_size, length):
    x = torch.randn(2, 3, length, generator=torch.Generator().manual_seed(0))
    rows = exint.quantize_rows(x.numpy(), bits, group_size)
    for packed in False, True:
        high, low, codes = found = exint.torch.quantize_rows(x, bits, group_size, packed=packed)
        expected = rows.max, rows.min, rows.packed if packed else rows.codes()
        torch.testing.assert_close(found, tuple(map(torch.tensor, expected)), rtol=0, atol=0)
        options = {"packed": True, "length": length if length * bits % 8 else None} if packed else {}
        values = exint.torch.dequantize_rows(codes.view(torch.int8), high, low, bits, group_size, **options)
        assert (values.numpy() == rows.dequantize()).all()
    torch.library.opcheck(torch.ops.exint.quantize_rows, (x, bits, group_size, True), test_utils="test_faketensor")
    arguments = codes, high, low, bits, group_size, length
    torch.library.opcheck(torch.ops.exint.dequantize_rows, arguments, test_utils="test_faketensor")


def test_compiles_without_a_graph_break():
    def round_trip(x):
        high, low, codes = exint.torch.quantize_rows(x * 2, 3)
        return exint.torch.dequantize_rows(codes, high, low, 3) + 1

    compiled = torch.compile(round_trip, fullgraph=True, dynamic=True)
    for shape in (5, 33), (8, 70):
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
        assert torch.equal(compiled(x), round_trip(x))


def test_operators_are_registered_properly():
    x = torch.arange(24.0).reshape(4, 6).T
    high, low, codes = exint.torch.quantize_rows(x)
    torch.library.opcheck(torch.ops.exint.quantize_rows, (x, 4))
    torch.library.opcheck(torch.ops.exint.dequantize_rows, (codes, high, low, 4))


X = torch.tensor([[-1, 0, 0.5, 2]])
HIGH, LOW, CODES = X[:, 3:], X[:, :1], torch.tensor([[0, 85, 128, 255]], dtype=torch.uint8)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: exint.torch.quantize_rows(X, 0), ValueError, "bits is 0"),
        (lambda: exint.torch.quantize_rows(X, 2.5), TypeError, "bits"),
        (lambda: exint.torch.quantize_rows(X / 0), ValueError, "src has NaN or infinity in row 0"),
        (lambda: exint.torch.quantize_rows(X[:, :0]), ValueError, "src has the shape"),
        (lambda: exint.torch.quantize_rows(X.double()), TypeError, "src is torch.float64"),
        (lambda: exint.torch.quantize_rows(X.numpy()), TypeError, "src.*expected a tensor"),
        (lambda: exint.torch.dequantize_rows(CODES, HIGH, LOW, 4), ValueError, "codes.*bits = 4"),
        (lambda: exint.torch.dequantize_rows(CODES, LOW, HIGH, 8), ValueError, "min is the greater"),
        (lambda: exint.torch.dequantize_rows(CODES, X, LOW, 8), ValueError, "max has the shape"),
        (lambda: exint.torch.dequantize_rows(CODES.int(), HIGH, LOW, 8), TypeError, "codes is torch.int32"),
        (lambda: exint.torch.quantize_rows(X, 4, 0), ValueError, "group_size is 0"),
        (lambda: exint.torch.dequantize_rows(CODES, HIGH, LOW, 8, length=4), ValueError, "pass packed=True"),
        (lambda: exint.torch.dequantize_rows(CODES, HIGH, LOW, 4, packed=True, length=9), ValueError, "length is 9"),
        (lambda: exint.torch.dequantize_rows(CODES, HIGH, LOW, 4, packed=True, length=3), ValueError, "codes has"),
    ],
)
def test_bad_arguments_are_named(call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call()
    assert isinstance(caught.value, exint.Error)


def test_a_plain_import_finds_it():
    program = "import exint, sys; assert 'torch' not in sys.modules; exint.torch.quantize_rows"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT / "python")


def test_the_manuals_example():
    blocks = re.findall(
        r"^```python\n(import torch.*?)^```", (ROOT / "docs/operators-python.md").read_text(), re.S | re.M
    )
    assert blocks
    exec("\n".join(blocks), {})


def test_key_value_cache_example(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"), prepend=":")
    command = [sys.executable, ROOT / "examples/kv_cache.py", "--tokens", "128"]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[2:]
    sizes, perplexities = zip(*(map(float, line.split()[-2:]) for line in lines), strict=True)
    rows = 6 * 2 * 12 * 128  # layers, keys and values, heads, tokens
    assert sizes == pytest.approx([rows * size / 2**20 for size in (256, 64 + 8, 32 + 8)], abs=0.01)
    in_float, at_8_bits, at_4_bits = perplexities
    assert at_8_bits == pytest.approx(in_float, rel=0.01)
    assert at_4_bits != in_float and at_4_bits < 1.5 * in_float
