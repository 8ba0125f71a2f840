"""Quantized training for JAX. The products run on the CPU, in callbacks from JAX's programs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from ._arrays import Array, dtype_of
from ._operands import FLOATS, shared_context, type_code
from .errors import InvalidError, UnsupportedError
from .train._arrays import Side, call
from .train._config import PRODUCT_LENGTH, DotGeneral, DotGeneralRaw, Flat, Format, expect
from .train._geometry import CONV, DOT, Geometry, contraction, flat_for_window, needs_of, shapes_of, window
from .train._spellings import also_takes
from .train._stored import Freezer, QTensor, QuantMode, no_gradients, shared_freezer

__all__ = ["conv_general_dilated", "dot_general"]

_Tensors = dict[tuple[int, str], Any]  # by side and field; the output is side 2's values
_OUTPUT = 2, "values"


def _on_host(
    function: int,
    flat: Flat,
    geometry: Geometry,
    threads: int | None,
    _: Any,
    results: _Tensors,
    given: _Tensors,
    key: Any,
) -> None:
    """Under `vmap`, everything comes with further leading axes, of one element where it is not mapped."""
    arrays, key = {name: _array(buffer) for name, buffer in (given | results).items()}, np.asarray(key)
    for index in np.ndindex(np.broadcast_shapes(*(array.shape[: key.ndim - 1] for array in arrays.values()))):

        def pick(array: Array, index: tuple[int, ...] = index) -> Array:
            return array[(*(min(i, size - 1) for i, size in zip(index, array.shape, strict=False)), ...)]

        tensors = {name: pick(array) for name, array in arrays.items()}
        sides = [Side(*(tensors.get((i, field)) for field in Side._fields)) for i in range(2)]
        high, low = (int(word) for word in pick(key))
        call(shared_context(threads), function, flat, geometry, sides, tensors[_OUTPUT], high << 32 | low)


def _array(buffer: Any) -> Array:
    """XLA's buffers have no arrays of bfloat16, so that travels as int16."""
    array = np.asarray(buffer)
    return array.view(jnp.bfloat16) if array.dtype == np.int16 else array


def _recast(array: Any, given: Any, wanted: Any) -> Any:
    if array.dtype != given:
        return array
    is_real = not isinstance(array, jax.ShapeDtypeStruct)
    return jax.lax.bitcast_convert_type(array, wanted) if is_real else jax.ShapeDtypeStruct(array.shape, wanted)


def _call_back(host: Callable[..., None], wanted: _Tensors, given: _Tensors, key: jax.Array) -> _Tensors:
    """On the CPU, `host` works in XLA's own buffers. `pure_callback` would copy them, and on one core it deadlocks."""
    wanted, given = (
        {n: _recast(t, jnp.bfloat16, jnp.int16) for n, t in tensors.items()} for tensors in (wanted, given)
    )

    def with_copies(given: _Tensors, key: Any) -> _Tensors:
        mapped = np.broadcast_shapes(*(array.shape[: key.ndim - 1] for array in (key, *given.values())))
        results = {name: np.empty((*mapped, *like.shape), like.dtype) for name, like in wanted.items()}
        host(None, results, given, key)
        return results

    if jax.default_backend() == "cpu":
        results = buffer_callback(host, wanted, vmap_method="expand_dims")(given, key)
    else:
        results = jax.pure_callback(with_copies, wanted, given, key, vmap_method="expand_dims")
    return {name: _recast(array, jnp.int16, jnp.bfloat16) for name, array in results.items()}


def _key_from(array: jax.Array) -> jax.Array:
    """Without a key, noise is seeded by a checksum of the data, which changes from step to step."""
    words = jax.lax.bitcast_convert_type(array.astype(jnp.float32), jnp.uint32).ravel()
    return jnp.stack(
        [words.sum(dtype=jnp.uint32), (words * jax.lax.iota(jnp.uint32, words.size)).sum(dtype=jnp.uint32)]
    )


class _Product:
    """One call's settings."""

    def __init__(
        self, function: int, flat: Flat, geometry: Geometry, operands: Sequence[Any], dtype: Any, threads: int | None
    ) -> None:
        self.function, self.flat, self.geometry, self.threads = function, flat, geometry, threads
        self.operands = [jax.ShapeDtypeStruct(operand.shape, operand.dtype) for operand in operands]
        self.shapes = shapes_of(function, flat, geometry, operands[0].shape, operands[1].shape)
        self.output = jax.ShapeDtypeStruct(tuple(self.shapes.output), dtype)

    def _call(self, function: int, wanted: _Tensors, given: _Tensors, key: jax.Array | None) -> _Tensors:
        if key is None:
            formats = range(2) if function == self.function else range(2, len(self.flat) // PRODUCT_LENGTH * 2)
            is_noisy = any(Format(self.flat, i).has_noise for i in formats)
            data = [array for (_, field), array in given.items() if field != "codes"] if is_noisy else []
            key = sum(map(_key_from, data), jnp.zeros(2, jnp.uint32))
        return _call_back(
            functools.partial(_on_host, function, self.flat, self.geometry, self.threads), wanted, given, key
        )

    def forward(self, given: _Tensors, key: jax.Array | None, keeps: Sequence[bool]) -> _Tensors:
        wanted: _Tensors = {_OUTPUT: self.output}
        for i in (i for i in range(2) if keeps[i]):
            wanted[i, "codes"] = jax.ShapeDtypeStruct(
                self.operands[i].shape, dtype_of(Format(self.flat, i).codes_type())
            )
            wanted[i, "steps"] = jax.ShapeDtypeStruct(tuple(self.shapes.steps[i]), np.float32)
        return self._call(self.function, wanted, given, key)

    def backward(self, saved: _Tensors, key: jax.Array | None, gradient: jax.Array) -> _Tensors:
        wanted = {(i, "gradient"): operand for i, operand in enumerate(self.operands)}
        results = self._call(self.function + 1, wanted, saved | {_OUTPUT: gradient}, key)
        return {(i, "values"): results[i, "gradient"] for i in range(2)}


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _multiply(product: _Product, keeps: tuple[bool, ...], given: _Tensors, key: jax.Array | None) -> _Tensors:
    return product.forward(given, key, keeps)


def _multiply_and_save(
    product: _Product, keeps: tuple[bool, ...], given: _Tensors, key: jax.Array | None
) -> tuple[_Tensors, Any]:
    if any(field == "codes" for _, field in given):
        raise no_gradients()
    needs = needs_of(product.function, product.flat, [True, True])
    results = product.forward(given, key, [keeps[i] or needs[i].codes for i in range(2)])
    saved = {name: array for name, array in given.items() if needs[name[0]].values}
    saved |= {name: array for name, array in results.items() if name != _OUTPUT and needs[name[0]].codes}
    return {name: array for name, array in results.items() if name == _OUTPUT or keeps[name[0]]}, (saved, key)


def _find_gradients(
    product: _Product, keeps: tuple[bool, ...], saved: Any, gradients: _Tensors
) -> tuple[_Tensors, None]:
    return product.backward(saved[0], saved[1], gradients[_OUTPUT]), None


_multiply.defvjp(_multiply_and_save, _find_gradients)


def _output_type(operands: Sequence[jax.Array], preferred: Any) -> Any:
    dtype = jnp.result_type(*operands) if preferred is None else preferred
    for name, given_type in ("lhs", operands[0].dtype), ("rhs", operands[1].dtype), ("the output", dtype):
        type_code(given_type, name, FLOATS)
    return dtype


def _run(product: _Product, fwd: DotGeneralRaw, operands: Sequence[jax.Array], key: jax.Array | None) -> jax.Array:
    hooks = fwd.lhs.preprocess, fwd.rhs.preprocess
    stored = [hook(None) if hook else None for hook in hooks]
    given: _Tensors = {}
    for i, q in enumerate(stored):
        given |= {(i, "codes"): q.codes, (i, "steps"): q.steps} if q else {(i, "values"): operands[i]}
    keeps = tuple(bool(hook and not q) for hook, q in zip(hooks, stored, strict=True))
    results = _multiply(product, keeps, given, None if key is None else jax.random.bits(key, (2,), jnp.uint32))
    for i, hook in enumerate(hooks):
        if isinstance(hook, Freezer) and keeps[i] and isinstance(results[i, "codes"], jax.core.Tracer):
            if hook.mode is QuantMode.CONVERT:
                raise InvalidError("a Freezer cannot store codes under jit, grad or vmap: convert without them")
            if hook.mode is QuantMode.SERVE:
                raise shared_freezer()
        if hook and keeps[i]:
            hook(QTensor(results[i, "codes"], results[i, "steps"], Format(product.flat, i).fraction()))
    output: jax.Array = results[_OUTPUT]
    return output


@also_takes(cfg="config")
def dot_general(
    config: DotGeneral | None, key: jax.Array | None = None, *, threads: int | None = None
) -> Callable[..., jax.Array]:
    """A quantized stand-in for `jax.lax.dot_general`, as for Flax's `dot_general=`. `key` seeds the noise.

    As in AQT, None gives the float product itself.
    """
    if config is None:
        plain: Callable[..., jax.Array] = jax.lax.dot_general
        return plain
    expect(config, "config", DotGeneral)
    config.__post_init__()

    def quantized_dot_general(
        lhs: Any,
        rhs: Any,
        dimension_numbers: Any,
        precision: Any = None,
        preferred_element_type: Any = None,
        *,
        out_sharding: Any = None,
    ) -> jax.Array:
        operands, flat = [jnp.asarray(lhs), jnp.asarray(rhs)], config._flat()
        dtype = _output_type(operands, preferred_element_type)
        # This reports wrong shapes now, and not from inside a running program.
        jax.eval_shape(lambda a, b: jax.lax.dot_general(a, b.astype(a.dtype), dimension_numbers), *operands)
        geometry = contraction(dimension_numbers, operands[0].ndim, operands[1].ndim)
        return _run(_Product(DOT, flat, geometry, operands, dtype, threads), config.fwd, operands, key)

    return quantized_dot_general


@also_takes(cfg="config")
def conv_general_dilated(
    config: DotGeneralRaw | DotGeneral, key: jax.Array | None = None, *, threads: int | None = None
) -> Callable[..., jax.Array]:
    """A quantized stand-in for `jax.lax.conv_general_dilated`, as for Flax's `conv_general_dilated=`.

    Gradients are found by a DotGeneral's `dlhs` and `drhs`, or in float for a DotGeneralRaw.
    Whatever the layout, `calib_shared_axes` counts axes as in lhs[N, spatial..., C] and rhs[spatial..., C, K].
    """
    expect(config, "config", DotGeneralRaw, DotGeneral)
    fwd = config.fwd if isinstance(config, DotGeneral) else config
    config.__post_init__()

    def quantized_conv_general_dilated(
        lhs: Any,
        rhs: Any,
        window_strides: Sequence[int],
        padding: Any,
        lhs_dilation: Sequence[int] | None = None,
        rhs_dilation: Sequence[int] | None = None,
        dimension_numbers: Any = None,
        feature_group_count: int = 1,
        batch_group_count: int = 1,
        precision: Any = None,
        preferred_element_type: Any = None,
        *,
        out_sharding: Any = None,
    ) -> jax.Array:
        x, w = jnp.asarray(lhs), jnp.asarray(rhs)
        dtype, flat = _output_type([x, w], preferred_element_type), flat_for_window(config, x.ndim, w.ndim)
        if batch_group_count != 1:
            raise UnsupportedError(f"batch_group_count is {batch_group_count}; exint supports only 1")
        numbers = jax.lax.conv_dimension_numbers(x.shape, w.shape, dimension_numbers)
        options = window_strides, padding, lhs_dilation, rhs_dilation, numbers, feature_group_count
        jax.eval_shape(lambda a, b: jax.lax.conv_general_dilated(a, b.astype(a.dtype), *options), x, w)

        images, kernel, output = numbers  # each names its batch or outputs, its channels, and then its spatial axes
        x, w = x.transpose(images[0], *images[2:], images[1]), w.transpose(*kernel[2:], kernel[1], kernel[0])
        dilations = [1 if each is None else tuple(each) for each in (lhs_dilation, rhs_dilation)]
        padding = np.asarray(padding).tolist()
        geometry = window(
            x.shape[1:-1], w.shape[:-2], tuple(window_strides), padding, dilations[0], dilations[1], feature_group_count
        )
        operands = [x[:, None], w[None]] if x.ndim == 3 else [x, w]
        y = _run(_Product(CONV, flat, geometry, operands, dtype, threads), fwd, operands, key)
        return (y[:, 0] if x.ndim == 3 else y).transpose(np.argsort([output[0], *output[2:], output[1]]))

    return quantized_conv_general_dilated
