"""IOBinding and OrtValue on the CPU. Most tests run on ONNX Runtime too, which shows that they ask for its meanings."""

import gc
import weakref

import numpy as np
import onnx
import onnxruntime
import pytest

import exint
from graphs import assert_same, build, load, sample

X = sample((3, 5))
MODEL = build("y = Add(x, x) z = ArgMax<axis=1, keepdims=0>(x)", {"x": X}, outputs=("y", "z"))


def results(x):
    return [x + x, x.argmax(1)]


@pytest.fixture(params=[exint, onnxruntime], ids=["exint", "onnxruntime"])
def ort(request):
    return request.param


@pytest.fixture
def session(ort):
    return ort.InferenceSession(MODEL.SerializeToString())


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int8, np.uint16, np.int64, np.bool_])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 4)])
def test_a_value_describes_itself_as_onnx_runtimes_does(dtype, shape):
    def describe(value):
        names = "shape data_type element_type device_name tensor_size_in_bytes __dlpack_device__"
        names += " has_value is_tensor is_sparse_tensor is_tensor_sequence"
        return [getattr(value, name)() for name in names.split()]

    array = sample(shape, dtype)
    ours, theirs = exint.OrtValue.ortvalue_from_numpy(array), onnxruntime.OrtValue.ortvalue_from_numpy(array)
    assert describe(ours) == describe(theirs)
    assert_same([ours.numpy(), np.asarray(ours), np.from_dlpack(ours)], [array] * 3)
    for element_type in dtype, theirs.element_type():
        assert describe(exint.OrtValue.ortvalue_from_shape_and_type(shape, element_type)) == describe(theirs)


def test_a_value_shares_memory(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert value.data_ptr() == array.ctypes.data == value.numpy().ctypes.data == np.from_dlpack(value).ctypes.data
    assert ort.OrtValue.from_dlpack(value).data_ptr() == ort.OrtValue.from_dlpack(array).data_ptr() == value.data_ptr()
    assert np.array(value, copy=True).ctypes.data != value.data_ptr()
    value.update_inplace(X + 1)
    assert_same([array], [X + 1])
    value.update_inplace(ort.OrtValue.ortvalue_from_numpy(X))
    assert_same([array], [X])
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), onnx.TensorProto.BFLOAT16)
    assert (bits.data_type(), bits.shape(), bits.data_ptr()) == ("tensor(bfloat16)", [3, 10], value.data_ptr())


def test_values_pass_between_the_two_libraries():
    theirs = onnxruntime.OrtValue.from_dlpack(exint.OrtValue.ortvalue_from_numpy(X.T))
    assert_same([exint.OrtValue.from_dlpack(theirs).numpy()], [X.T])


@pytest.mark.parametrize("export", [np.from_dlpack, exint.OrtValue.numpy, exint.OrtValue.__dlpack__])
def test_memory_lives_as_long_as_its_last_user(export):
    array = X.copy()
    alive, user = weakref.ref(array), export(exint.OrtValue.ortvalue_from_numpy(array))
    del array
    gc.collect()
    assert alive() is not None
    del user
    assert alive() is None


def test_outputs_come_in_the_order_of_binding_and_are_overwritten(session):
    x, binding = X.copy(), session.io_binding()
    binding.bind_cpu_input("x", x)
    for name in "zyz":
        binding.bind_output(name)
    session.run_with_iobinding(binding)
    copies, values = binding.copy_outputs_to_cpu(), binding.get_outputs()
    x *= -1
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_same(copies, results(X)[::-1])
    assert_same([value.numpy() for value in values], results(-X)[::-1])


def test_binding_pointers_and_values(ort, session):
    y, z = np.zeros_like(X), ort.OrtValue.ortvalue_from_shape_and_type([3], np.int64)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    session.run_with_iobinding(binding)
    assert_same([y, z.numpy()], results(X))
    assert [value.data_ptr() for value in binding.get_outputs()] == [y.ctypes.data, z.data_ptr()]

    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(y))
    binding.clear_binding_outputs()
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same([y, *binding.copy_outputs_to_cpu()], [2 * X, 4 * X])

    binding.clear_binding_inputs()
    with pytest.raises(Exception, match=r"(?i)missing"):
        session.run_with_iobinding(binding)


def test_run_takes_values(ort, session):
    feed = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    assert_same(session.run(None, feed), results(X))
    assert_same([value.numpy() for value in session.run_with_ort_values(None, feed)], results(X))


def test_an_output_whose_shape_changes_gets_new_memory():
    session = load(build("y = NonZero(x)", {"x": X}))
    binding, kept = session.io_binding(), []
    binding.bind_output("y")
    inputs = [X, np.maximum(X, 0), 0 * X, X[:1]]
    for x in inputs:
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        kept += binding.get_outputs()
    assert_same([value.numpy() for value in kept], [np.array(x.nonzero()) for x in inputs])


def test_mistakes():
    session, value = load(MODEL), exint.OrtValue.ortvalue_from_numpy(X.copy())
    binding = session.io_binding()
    fixed = exint.OrtValue.ortvalue_from_numpy(np.frombuffer(bytes(60), np.float32).reshape(3, 5))

    def run_into(name, output):
        binding.clear_binding_outputs()
        binding.bind_ortvalue_output(name, output)
        session.run_with_iobinding(binding)

    binding.bind_cpu_input("x", X[:2])
    for call, words in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: load(MODEL).run_with_iobinding(binding), "this session's io_binding"),
        (lambda: binding.bind_cpu_input("w", X), "no input 'w'"),
        (lambda: binding.bind_cpu_input("x", [1.0]), "expected a NumPy array"),
        (lambda: binding.bind_output("w"), "no output 'w'"),
        (lambda: binding.bind_output("y", "cuda"), "the session runs on the CPU"),
        (lambda: binding.bind_output("y", "cann"), "expected 'cpu' or 'cuda'"),
        (lambda: binding.bind_output("y", "cpu", 1), "exint uses device 0"),
        (lambda: binding.bind_output("y", buffer_ptr=64), "needs its element_type and shape"),
        (lambda: binding.bind_ortvalue_input("x", X), "expected an OrtValue"),
        (lambda: binding.bind_ortvalue_output("y", fixed), "read-only"),
        (lambda: (binding.bind_output("y"), binding.get_outputs()), "until a run has succeeded"),
        (lambda: run_into("y", value), r"output 'y': it has shape \[3,5\]; expected \[2,5\]"),
        (lambda: run_into("z", value), "it is float32; expected int64"),
        (lambda: (binding.bind_input("x", "cpu", 0, np.float32, [3, 5], 0), run_into("y", value)), "has no data"),
        (lambda: (binding.bind_input("x", "cuda", 0, 1, [3, 5], 64), run_into("y", value)), "asked to run on the CPU"),
        (lambda: fixed.update_inplace(X), "read-only"),
        (lambda: value.update_inplace(X[:1]), r"the source has shape \[1,5\], and the target \[3,5\]"),
        (lambda: value.update_inplace(X.astype(np.int32)), "the source is int32, and the target float32"),
        (lambda: exint.OrtValue.from_dlpack(X.T), "this tensor is not"),
        (lambda: exint.OrtValue.from_dlpack([1]), "has no __dlpack__"),
        (lambda: exint.OrtValue.ortvalue_from_numpy_with_onnx_type(X, 16), "float32 cannot be read as bfloat16"),
        (lambda: exint.OrtValue.ortvalue_from_shape_and_type([2], str), "expected a type of real numbers"),
        (lambda: exint.OrtValue.ortvalue_from_shape_and_type([-1], 1), "a size in the shape is -1"),
        (lambda: exint.OrtValue.ortvalue_from_shape_and_type([1] * 9, 1), "has 9 axes"),
        (lambda: exint.OrtValue.ortvalue_from_shape_and_type([2**40] * 2, 1), "limit"),
    ]:
        with pytest.raises(exint.Error, match=words):
            call()
