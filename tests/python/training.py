"""Quantized training in plain NumPy, written from docs/training.md, with sums in int64 or float64."""

import numpy as np

F = np.float32
MATMUL = ((1,), (0,)), ((), ())


def scrambled(counters, seed, stream):
    def mixed(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    key = mixed((mixed(seed) + (stream + 1) * 0x9E3779B97F4A7C15) % 2**64)
    x = counters.astype(np.uint32) + np.uint32(key % 2**32)
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13 ^ np.uint32(key >> 32)) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def noise(kind, shape, seed, stream):
    bits = scrambled(np.arange(np.prod(shape)), seed, stream).reshape(shape)
    return F((bits >> 8) / 2**24 - 0.5 if kind == "jax.uniform" else ((bits >> 16) + 0.5) / 65536 - 0.5)


def quantize(x, config, axes, added=None):
    """The codes, the steps, and where the values are beyond the clip limit."""
    x = x.astype(F)
    largest = np.abs(x).max(axes, keepdims=True, initial=0)
    if config.bits is None:
        return x, np.ones_like(largest), np.zeros(x.shape, bool)
    edge = 2.0 ** (config.bits - 1) - 0.5 * config.preserve_zero
    target, limit = F(edge - 0.5 * config.preserve_max_val), F(edge - 0.5 * config.round)
    bound = np.full_like(largest, getattr(config.calibration, "bound", 0) or largest)
    scale = target / np.where(bound == 0, F(1), bound)
    if config.po2_scale:
        scale = F(2.0 ** np.floor(np.log2(scale.astype(np.float64))))
    y = x * scale
    beyond = np.abs(y) > limit
    y = y if added is None else y + added
    y = np.clip(y, -limit, limit) if config.clip else y
    if config.round:
        y = np.rint(y) if config.preserve_zero else np.floor(y) + F(0.5)
    return y, F(1) / scale, beyond


def product(a, b, config, seed=None, stream=0):
    """a[batch, rows, depth] by b[batch, columns, depth]; and each side's result of `quantize`."""
    shards = config.local_aqt.contraction_axis_shard_count if config.local_aqt else 1
    total = None
    for shard in range(shards):
        part = np.s_[..., shard * a.shape[2] // shards : (shard + 1) * a.shape[2] // shards]
        sides = []
        for i, (x, tensor) in enumerate([(a, config.lhs), (b, config.rhs)]):
            added = noise(tensor.noise, x.shape, seed, stream + i)[part] if tensor.noise and tensor.bits else None
            sides.append(quantize(x[part], tensor, 2, added))
        (left, left_steps, _), (right, right_steps, _) = sides
        sums = F(left.astype(np.float64) @ right.astype(np.float64).swapaxes(1, 2))
        if config.dg_accumulator_dtype == "float16":
            sums = F(np.float16(sums))
        result = sums * left_steps * right_steps.swapaxes(1, 2)
        total = result if total is None else total + result
    return total, sides


def dot_general(lhs, rhs, dimension_numbers, config, gradient=None, seed=None):
    """The output, and, given its gradient, those of the operands."""
    matrices, orders, free = [], [], []
    for x, contracting, batch in zip((lhs, rhs), *dimension_numbers, strict=True):
        others = [axis for axis in range(x.ndim) if axis not in (*contracting, *batch)]
        orders.append([*batch, *others, *contracting])
        free.append([x.shape[axis] for axis in others])
        sizes = [int(np.prod([x.shape[axis] for axis in axes])) for axes in (batch, others, contracting)]
        matrices.append(x.astype(F).transpose(orders[-1]).reshape(sizes))
    output, sides = product(*matrices, config.fwd, seed)
    results = [output.reshape([rhs.shape[axis] for axis in dimension_numbers[1][1]] + free[0] + free[1])]
    for i, (x, backward) in enumerate([(lhs, config.dlhs), (rhs, config.drhs)] if gradient is not None else []):
        g = gradient.astype(F).reshape(output.shape)
        g, saved = g.swapaxes(1, 2) if i else g, matrices[1 - i]
        if backward.rhs.use_fwd_quant:
            saved, steps, _ = sides[1 - i]
            g = g * steps.swapaxes(1, 2)
        found, _ = product(g, saved.swapaxes(1, 2), backward, seed, 2 + 2 * i)
        if (config.fwd.rhs if i else config.fwd.lhs).clip_gradient:
            found = found * ~sides[i][2]
        results.append(found.reshape([x.shape[axis] for axis in orders[i]]).transpose(np.argsort(orders[i])))
    return [result.astype(lhs.dtype) for result in results]


def convolve(x, w, strides=(1, 1), padding=((0, 0), (0, 0)), lhs_dilation=(1, 1), rhs_dilation=(1, 1), groups=1):
    """NHWC by HWIO, in float64."""
    spread = np.zeros([len(x), *((x.shape[1 + i] - 1) * lhs_dilation[i] + 1 for i in range(2)), x.shape[3]])
    spread[:, :: lhs_dilation[0], :: lhs_dilation[1]] = x
    spread = np.pad(spread, [(0, 0), *np.maximum(padding, 0), (0, 0)])
    (top, bottom), (left, right) = np.maximum(np.negative(padding), 0)
    spread = spread[:, top : spread.shape[1] - bottom, left : spread.shape[2] - right]
    reach = [(w.shape[i] - 1) * rhs_dilation[i] + 1 for i in range(2)]
    windows = np.lib.stride_tricks.sliding_window_view(spread, reach, (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, :: rhs_dilation[0], :: rhs_dilation[1]]
    windows = windows.reshape(*windows.shape[:3], groups, -1, *w.shape[:2])
    sums = np.einsum("nhwgcyx,yxcgk->nhwgk", windows, w.reshape(*w.shape[:3], groups, -1).astype(np.float64))
    return sums.reshape(*sums.shape[:3], -1)
