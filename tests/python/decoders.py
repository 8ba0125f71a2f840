"""Whole small decoders, as exporters spell them. Run as a script, it rewrites stored/decoder.onnx."""

from pathlib import Path

import numpy as np
import onnx

from graphs import constant

WORDS, WIDTH, HEADS, KEY_HEADS, SIZE, LAYERS, POSITIONS = 50, 64, 4, 2, 16, 2, 192
CACHES = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
NUMBERS = {"zero": 0, "one": 1, "two": 2, "at0": [0], "at1": [1], "at2": [2], "at12": [1, 2], "root": SIZE**-0.25}
NUMBERS |= {"nothing": 0.0, "hidden": -np.inf, "joined": [0, 0, WIDTH], "split": [0, 0, -1, SIZE]}


class Text:
    """Nodes in ONNX's text form, and their constants."""

    def __init__(self, bits=4):
        self.lines, self.constants, self.bits, self.rng = [], dict(NUMBERS), bits, np.random.default_rng(0)

    def node(self, call):
        self.lines.append(f"t{len(self.lines)} = {call}")
        return f"t{len(self.lines) - 1}"

    def weights(self, name, *shape, spread=1.0):
        self.constants.setdefault(name, self.rng.normal(0, spread, shape).astype(np.float32))
        return name

    def linear(self, name, x, columns=WIDTH):
        if self.bits == 32:
            return self.node(f"MatMul({x}, {self.weights(name, WIDTH, columns, spread=0.15)})")
        self.constants.setdefault(name, self.rng.integers(0, 256, (columns, WIDTH // 32, 16), np.uint8))
        scales = self.weights(f"{name}_scales", columns, WIDTH // 32, spread=0.03)
        sizes = f"K={WIDTH}, N={columns}, bits=4, block_size=32, accuracy_level=4"
        return self.node(f"com.microsoft.MatMulNBits<{sizes}>({x}, {name}, {scales})")

    def normalize(self, x):
        return self.node(f"LayerNormalization({x}, {self.weights('gain', WIDTH)})")

    def heads(self, name, x, count):
        rows = self.node(f"Reshape({self.linear(name, x, count * SIZE)}, split)")
        return self.node(f"Transpose<perm=[0,2,1,3]>({rows})")

    def attend(self, q, k, v, mask=None):
        """Keys that come straight from a Transpose get one of their own, as from PyTorch's exporter."""
        made = self.lines[int(k[1:])].split(" = ")[1] if k[1:].isdigit() else ""
        k = self.node(made.replace("2,1,3", "2,3,1") if "2,1,3" in made else f"Transpose<perm=[0,1,3,2]>({k})")
        y = self.node(f"MatMul({self.node(f'Mul({q}, root)')}, {self.node(f'Mul({k}, root)')})")
        y = self.node(f"Softmax<axis=-1>({self.node(f'Add({y}, {mask})') if mask else y})")
        y = self.node(f"Transpose<perm=[0,2,1,3]>({self.node(f'MatMul({y}, {v})')})")
        return self.node(f"Reshape({y}, joined)")

    def mask(self, past, window=None, padding=None):
        """And the places of the new tokens."""
        start = self.node(f"Gather({self.node(f'Shape({past})')}, two)") if past else "zero"
        end = self.node(f"Add({start}, {self.node(f'''Gather({self.node('Shape(input_ids)')}, one)''')})")
        places, keys = self.node(f"Range({start}, {end}, one)"), self.node(f"Range(zero, {end}, one)")
        ahead = self.node(f"Sub({self.node(f'Unsqueeze({places}, at1)')}, {keys})")
        seen = self.node(f"GreaterOrEqual({ahead}, zero)")
        if window:
            self.constants["window"] = window
            seen = self.node(f"And({seen}, {self.node(f'Less({ahead}, window)')})")
        if padding:
            seen = self.node(f"And({seen}, {self.node(f'''Cast<to=9>({self.node(f'Unsqueeze({padding}, at12)')})''')})")
        self.constants["lowest"] = float(np.finfo(np.float32).min)
        return self.node(f"Where({seen}, nothing, lowest)"), places

    def embed(self, positions=None):
        x = self.node(f"Gather({self.weights('words', WORDS, WIDTH)}, input_ids)")
        if not positions:
            return x
        return self.node(
            f"Add({x}, {self.node(f'''Gather({self.weights('places', POSITIONS, WIDTH)}, {positions})''')})"
        )

    def add_mixed(self, name, x, y):
        return self.node(f"Add({x}, {self.linear(name, y)})")

    def head(self, x):
        return self.node(f"Add({self.linear('head', self.normalize(x), WORDS)}, {self.weights('bias', WORDS)})")

    def model(self, inputs, outputs):
        """`outputs` has the declaration of each value."""
        body = "\n".join([*self.lines, *(f"{port.split()[-1]} = Identity({value})" for port, value in outputs.items())])
        header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
        model = onnx.parser.parse_model(f"{header} g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}")
        for port in (*model.graph.input, *model.graph.output):
            port.name = dotted(port.name)
        rename(model.graph)
        model.graph.initializer.extend(constant(*item) for item in self.constants.items() if item[0] in body)
        return model


def dotted(name):
    return name.replace("__", ".")


def rename(graph):
    for node in graph.node:
        node.input[:], node.output[:] = list(map(dotted, node.input)), list(map(dotted, node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g)


def past(cache):
    return f"past_key_values__{cache.replace('.', '__')}"


def ports(caches, heads, size=SIZE):
    pasts = [f"float[batch, {heads}, past, {size}] {past(cache)}" for cache in caches]
    return pasts, [f"float[batch, {heads}, total, {size}] present__{cache.replace('.', '__')}" for cache in caches]


TOKENS, MASK = "int64[batch, tokens] input_ids", "int64[batch, total] attention_mask"
LOGITS = f"float[batch, tokens, {WORDS}] logits"


def grouped(attributes="", *, counts_runs=False, is_deferred=False):
    """As onnxruntime-genai's builder writes it. `counts_runs` adds a pair that no attention has. `is_deferred` makes
    the layers' shapes depend on the data."""
    t = Text()
    angles = np.outer(np.arange(POSITIONS), 100.0 ** -np.linspace(0, 1, SIZE // 2)).astype(np.float32)
    t.constants |= {"cosines": np.cos(angles), "sines": np.sin(angles)}
    last = t.node(f"Cast<to=6>({t.node(f'''Sub({t.node('ReduceSum<keepdims=0>(attention_mask, at1)')}, one)''')})")
    total = t.node(f"Cast<to=6>({t.node(f'''Gather({t.node('Shape(attention_mask)')}, one)''')})")
    x, presents = t.embed(), []
    if is_deferred:
        is_word = t.node(f"GreaterOrEqual({t.node('Gather(input_ids, zero)')}, zero)")
        x = t.node(f"Compress<axis=1>({x}, {is_word})")
    for i in range(LAYERS):
        packed = t.linear(f"qkv{i}", t.normalize(x), (HEADS + 2 * KEY_HEADS) * SIZE)
        operator = f"GroupQueryAttention<num_heads={HEADS}, kv_num_heads={KEY_HEADS}, do_rotary=1{attributes}>"
        inputs = f"{packed}, , , {past(f'{i}.key')}, {past(f'{i}.value')}, {last}, {total}, cosines, sines"
        t.lines.append(f"y{i}, k{i}, v{i} = com.microsoft.{operator}({inputs})")
        x, presents = t.add_mixed(f"o{i}", x, f"y{i}"), [*presents, f"k{i}", f"v{i}"]
    pasts, declared = ports(CACHES, KEY_HEADS, "size")
    outputs = {LOGITS: t.head(x), **dict(zip(declared, presents, strict=True))}
    if counts_runs:
        pasts.append("int64[batch, 1] past_runs")
        outputs["int64[batch, 1] present_runs"] = t.node("Add(past_runs, one)")
    return t.model([TOKENS, MASK, *pasts], outputs)


def spelt(window=None, *, has_positions=True, bits=4):
    """As PyTorch's exporter writes it. Without position_ids, it counts by the length of its past."""
    t = Text(bits)
    mask, places = t.mask(past("0.key"), window, "attention_mask")
    x, presents = t.embed("position_ids" if has_positions else places), []
    for i in range(LAYERS):
        q, *new = (t.heads(f"{part}{i}", t.normalize(x), HEADS) for part in "qkv")
        k, v = (t.node(f"Concat<axis=-2>({past(c)}, {n})") for c, n in zip(CACHES[2 * i :], new, strict=False))
        x, presents = t.add_mixed(f"o{i}", x, t.attend(q, k, v, mask)), [*presents, k, v]
    pasts, declared = ports(CACHES, HEADS)
    inputs = [TOKENS, MASK, *["int64[batch, tokens] position_ids"] * has_positions, *pasts]
    return t.model(inputs, {LOGITS: t.head(x), **dict(zip(declared, presents, strict=True))})


def tabled(seen, *, has_mask):
    """One layer, whose mask is cut from `seen`, a table of [query's place, key's place]."""
    t = Text(32)
    t.constants |= {"table": np.where(seen, 0, -1e30).astype(np.float32), "lowest": -1e30, "at01": [0, 1]}
    t.lines = [
        f"start = Shape<start=2, end=3>({past('0.key')}) count = Shape<start=1>(input_ids) end = Add(start, count)",
        "starts = Concat<axis=0>(start, at0) ends = Concat<axis=0>(end, end) cut = Slice(table, starts, ends, at01)",
    ]
    if has_mask:
        t.lines.append("rows = Unsqueeze(attention_mask, at12) given = Cast<to=9>(rows)")
    mask, x = t.node("Where(given, cut, lowest)") if has_mask else "cut", t.embed("position_ids")
    q, *new = (t.heads(part, t.normalize(x), HEADS) for part in "qkv")
    presents = [t.node(f"Concat<axis=-2>({past(c)}, {n})") for c, n in zip(CACHES, new, strict=False)]
    x = t.add_mixed("o", x, t.attend(q, *presents, mask))
    pasts, declared = ports(CACHES[:2], HEADS)
    inputs = [TOKENS, *[MASK] * has_mask, "int64[batch, tokens] position_ids", *pasts]
    return t.model(inputs, {LOGITS: t.head(x), **dict(zip(declared, presents, strict=True))})


def merged():
    """The decoder of an encoder's states, as optimum merges its first run and its later ones."""
    t, branches = Text(32), []
    caches = [f"0.{side}.{part}" for side in ("decoder", "encoder") for part in ("key", "value")]
    for is_later in True, False:
        first = len(t.lines)
        mask, places = t.mask(past(caches[0]) if is_later else None)
        x = t.embed(places)
        q, *own = (t.heads(part, x, HEADS) for part in "qkv")
        if is_later:
            own = [t.node(f"Concat<axis=-2>({past(cache)}, {new})") for cache, new in zip(caches, own, strict=False)]
            heard, kept = list(map(past, caches[2:])), [t.node("Constant<value=float[0,4,1,16] {}>()") for _ in "kv"]
        else:
            heard = kept = [t.heads(f"cross_{part}", "encoder_hidden_states", HEADS) for part in "kv"]
        x = t.add_mixed("o", x, t.attend(q, *own, mask))
        x = t.add_mixed("cross_o", x, t.attend(t.heads("cross_q", x, HEADS), *heard))
        results = ", ".join([t.head(x), *own, *kept])
        branches.append(f"g () => ({results}) {{ {' '.join(t.lines[first:])} }}")
    t.lines = [f"r0, r1, r2, r3, r4 = If<then_branch={branches[0]}, else_branch={branches[1]}>(use_cache_branch)"]
    pasts, declared = ports(caches, HEADS)
    inputs = [TOKENS, f"float[batch, frames, {WIDTH}] encoder_hidden_states", *pasts, "bool[1] use_cache_branch"]
    return t.model(inputs, {port: f"r{i}" for i, port in enumerate([LOGITS, *declared])})


if __name__ == "__main__":
    onnx.save(grouped(counts_runs=True), Path(__file__).parent / "stored/decoder.onnx")
