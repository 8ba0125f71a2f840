"""States: sequences whose cache the library keeps."""

import copy
import functools
import gc

import numpy as np
import pytest

import decoders
import exint
from decoders import POSITIONS, SIZE, WORDS
from exint.errors import InvalidError, LimitError, UnsupportedError, WrongTypeError
from graphs import assert_same, build, load, run_peer, sample

TEXTS = np.random.default_rng(0).integers(0, WORDS, (3, POSITIONS))
FUSED = {
    "grouped": decoders.grouped,
    "grouped in a window": lambda: decoders.grouped(", local_window_size=9, softcap=5.0"),
    "grouped and deferred": lambda: decoders.grouped(is_deferred=True),
    "spelt": decoders.spelt,
    "spelt in a window": lambda: decoders.spelt(window=9),
    "spelt in float": lambda: decoders.spelt(bits=32),
}


@functools.cache
def model(name):
    return FUSED[name]()


def advance(session, states, tokens, **options):
    (logits,) = session.advance(states, {"input_ids": np.atleast_2d(tokens)}, **options)
    return logits


def after(session, tokens, **options):
    state = session.create_state(**options)
    if len(tokens):
        advance(session, state, tokens)
    return state


def first_feed(session, tokens):
    """For `run`."""
    rows = np.atleast_2d(tokens)
    usual = {"input_ids": rows, "attention_mask": np.ones_like(rows), "position_ids": np.arange(len(tokens))[None]}
    return {
        port.name: usual[port.name] if port.name in usual else np.zeros((1, port.shape[1], 0, SIZE), np.float32)
        for port in session.get_inputs()
    }


def assert_like_run(session):
    text = TEXTS[0, :70]
    whole = session.run(["logits"], first_feed(session, text))
    state = session.create_state()
    parts = [advance(session, state, part) for part in np.split(text, [20, 21, 22, 63, 64, 65])]
    assert state.length == 70
    assert_same([np.concatenate(parts, 1)], whole)


@pytest.mark.parametrize("name", FUSED)
def test_a_state_gives_what_run_gives(name):
    assert_like_run(load(model(name)))


@pytest.mark.parametrize("has_mask", [True, False])
@pytest.mark.parametrize("name", ["a short table", "first keys and a window", "chunks"])
def test_a_mask_that_goes_by_places(name, has_mask):
    query, key = np.indices((POSITIONS, POSITIONS))
    seen = {
        "a short table": (key <= query)[:100, :100],
        "first keys and a window": (key <= query) & ((key < 2) | (query - key < 8)),
        "chunks": (key <= query) & (key // 16 == query // 16),
    }
    assert_like_run(load(decoders.tabled(seen[name], has_mask=has_mask)))


def test_a_model_without_a_mask_is_not_padded():
    session = load(decoders.tabled(np.tri(POSITIONS, dtype=bool), has_mask=False))
    with pytest.raises(UnsupportedError, match="have 9 and 10 positions"):
        advance(session, [after(session, TEXTS[0, :length]) for length in (10, 9)], TEXTS[:2, :1])


def test_a_state_agrees_with_onnx_runtime():
    session, text = load(model("spelt in float")), TEXTS[0, :30]
    (want, *_) = run_peer(model("spelt in float"), first_feed(session, text))
    assert_same([advance(session, after(session, text[:29]), text[29:])], [want[:, 29:]], 1e-4)


@pytest.mark.parametrize("bits", [None, 8, 4])
@pytest.mark.parametrize("name", FUSED)
def test_a_token_has_the_same_bits_in_a_prompt_alone_and_in_a_batch(name, bits, monkeypatch):
    lengths, want = (130, 0, 37), None
    for isa in exint.available_isas():
        monkeypatch.setenv("EXINT_ISA", isa)
        for threads in 1, 3:
            session = load(model(name), threads=threads)
            prompts = [advance(session, session.create_state(cache_bits=bits), text[:140]) for text in TEXTS]
            want = want or prompts
            assert_same(prompts, want)
            states = [after(session, text[:n], cache_bits=bits) for text, n in zip(TEXTS, lengths, strict=True)]
            for count in 1, 3, 1:
                places = [slice(state.length, state.length + count) for state in states]
                tokens = [text[place] for text, place in zip(TEXTS, places, strict=True)]
                expected = [logits[:, place] for logits, place in zip(want, places, strict=True)]
                alone = [advance(session, state.fork(), new) for state, new in zip(states, tokens, strict=True)]
                assert_same(alone, expected)
                assert_same(np.split(advance(session, states, tokens), 3), expected)


@pytest.mark.parametrize(("bits", "least_db"), [(8, 30), (4, 10)])
def test_a_cache_of_codes_is_close(bits, least_db):
    session = load(model("spelt in float"))
    exact, coded = (advance(session, session.create_state(cache_bits=b), TEXTS[0]) for b in (None, bits))
    assert least_db < 10 * np.log10(np.square(exact).sum() / np.square(coded - exact).sum()) < 100


@pytest.mark.parametrize("lowering", [True, False])
def test_cutting_back_and_forking(lowering):
    session = load(model("spelt"), lowering=lowering)
    state = after(session, TEXTS[0, :40])
    fork, other = state.fork(), copy.deepcopy(state)
    state.truncate(25)
    other.truncate(0)
    for changed, before in (state, 25), (fork, 40), (other, 0):
        assert changed.length == before
        want = advance(session, after(session, TEXTS[0, :before]), TEXTS[1, :5])
        assert_same([advance(session, changed, TEXTS[1, :5])], [want])
    with pytest.raises(InvalidError, match="of 30 positions back to 31"):
        state.truncate(31)


def test_attention_that_did_not_fuse_works_by_copies():
    fused, unfused = (load(model("spelt in float"), lowering=lowering) for lowering in (True, False))
    results = []
    for session in fused, unfused:
        states = [after(session, text[:length]) for text, length in zip(TEXTS, (9, 0, 20), strict=True)]
        results.append([advance(session, states, TEXTS[:, :count]) for count in (2, 1)])
    assert_same(*results, 1e-4)
    with pytest.raises(UnsupportedError, match=r"'past_key_values\.0\.key' cannot be kept as codes"):
        unfused.create_state(cache_bits=8)


@pytest.mark.parametrize("lowering", [True, False])
@pytest.mark.parametrize("name", ["grouped", "spelt in float"])
def test_the_last_position_alone(name, lowering):
    session = load(model(name), lowering=lowering)
    whole, last = ([session.create_state() for _ in TEXTS] for _ in range(2))
    for part in np.split(TEXTS[:, :21], [20], axis=1):
        assert_same([advance(session, last, part, last_only=True)], [advance(session, whole, part)[:, -1:]])


def test_the_other_positions_logits_take_no_memory():
    feed, words = {"x": sample((1, 2000, 8)), "past": sample((1, 0, 8))}, 50_000
    nodes = "present = Concat<axis=1>(past, x) p = MatMul(x, w) y = Tanh(p)"
    graph = build(nodes, feed, {"w": sample((8, words))}, outputs=("y", "present"))
    graph.graph.input[1].type.tensor_type.shape.dim[2].dim_value = 8
    session = load(graph, memory_limit=30 << 20)
    state = session.create_state()
    with pytest.raises(LimitError, match="memory cap"):
        session.advance(state, {"x": feed["x"]})
    assert session.advance(state, {"x": feed["x"]}, last_only=True)[0].shape == (1, 1, words)


def test_a_model_that_counts_by_its_past_needs_one_length():
    session = load(decoders.spelt(has_positions=False))
    want = session.run(["logits"], first_feed(session, TEXTS[0, :11]))[0][:, 10:]
    states = [after(session, TEXTS[0, :length]) for length in (10, 10, 9)]
    with pytest.raises(UnsupportedError, match="have 9 and 10 positions"):
        advance(session, states, TEXTS[:, :1])
    assert_same(np.split(advance(session, states[:2], TEXTS[[0, 0], 10:11]), 2), [want, want])


@pytest.mark.parametrize("lowering", [True, False])
def test_an_encoder_s_cache_is_made_once(lowering):
    session, heard = load(decoders.merged(), lowering=lowering), sample((2, 7, decoders.WIDTH))
    feed = {port.name: np.zeros((2, 4, 0, SIZE), np.float32) for port in session.get_inputs()}
    feed |= {"input_ids": TEXTS[:2, :7], "encoder_hidden_states": heard, "use_cache_branch": np.array([False])}
    (want,) = session.run(["logits"], feed)
    states = [session.create_state() for _ in heard]
    for _ in range(2):
        with pytest.raises(InvalidError, match="'encoder_hidden_states' is missing"):
            advance(session, states, TEXTS[:2, :4])
        got = session.advance(states, {"input_ids": TEXTS[:2, :4], "encoder_hidden_states": heard})
        got.append(advance(session, states, TEXTS[:2, 4:7]))
        assert_same([np.concatenate(got, 1)], [want])
        states[1].truncate(5)
        assert_same([advance(session, states[1].fork(), TEXTS[1, 5:7], last_only=True)], [want[1:, 6:]])
        for state in states:
            state.truncate(0)
    with pytest.raises(UnsupportedError, match=r"one length|cannot start"):
        session.advance(states[0], {"input_ids": TEXTS[:1, :4], "encoder_hidden_states": heard[:1]})
        advance(session, states, TEXTS[:2, :1])


def test_an_encoder_decoder_s_own_cache_may_be_codes():
    session, heard = load(decoders.merged()), sample((1, 7, decoders.WIDTH))
    whole, parts = (session.create_state(cache_bits=8) for _ in range(2))
    (want,) = session.advance(whole, {"input_ids": TEXTS[:1, :5], "encoder_hidden_states": heard})
    session.advance(parts, {"input_ids": TEXTS[:1, :4], "encoder_hidden_states": heard})
    assert_same([advance(session, parts, TEXTS[0, 4:5])], [want[:, 4:]])


def test_pairs_that_the_caller_names_and_that_have_no_length():
    x = {"x": sample((2, 1, 3)), "h": sample((2, 1, 3))}
    graph = build("next = Add(h, x) y = Neg(next)", x, outputs=("next", "y"))
    for axis, size in (1, 1), (2, 3):
        graph.graph.input[1].type.tensor_type.shape.dim[axis].dim_value = size
    session = load(graph)
    with pytest.raises(InvalidError, match="name the pairs"):
        session.create_state()
    states = [session.create_state({"h": "next"}) for _ in range(2)]
    session.advance(states[0], {"x": x["h"][:1] / 2, "h": x["h"][:1] / 2})
    with pytest.raises(InvalidError, match="'h' comes from the state"):
        session.advance(states, x)
    assert_same(session.advance(states, {"x": x["x"]}), [-(x["x"] + x["h"] * np.float32([[[1]], [[0]]]))])
    with pytest.raises(UnsupportedError, match="only to 0"):
        states[0].truncate(1)


def test_given_masks_and_positions():
    session = load(model("spelt"))
    states = [after(session, text[:length]) for text, length in zip(TEXTS, (3, 1), strict=False)]
    feed = {"input_ids": TEXTS[:2, :1], "attention_mask": [[1, 1, 1, 1], [0, 0, 1, 1]], "position_ids": [[3], [1]]}
    want = advance(session, copy.deepcopy(states), TEXTS[:2, :1])
    assert_same(session.advance(copy.deepcopy(states), feed), [want])
    assert not np.array_equal(session.advance(copy.deepcopy(states), feed | {"position_ids": [[9], [9]]})[0], want)
    with pytest.raises(InvalidError, match="row 0 of input 'attention_mask' shows 3 position"):
        session.advance(states, feed | {"attention_mask": [[0, 1, 1, 1], [0, 0, 1, 1]]})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("grouped", {}, f"to 190: .*the model has {POSITIONS} positions"),
        ("spelt", {}, f"to 190: .*Gather.*{POSITIONS}"),
        ("spelt", {"max_length": POSITIONS}, f"after 190 would pass the max_length of {POSITIONS}"),
    ],
)
def test_too_many_positions_leave_the_sequences_usable(name, options, message):
    session = load(model(name))
    states = [after(session, TEXTS[0, :length], **options) for length in (5, 190)]
    with pytest.raises(exint.Error, match=message):
        advance(session, states, TEXTS[:2, :3])
    want = advance(session, session.create_state(), TEXTS[0])
    assert_same(np.split(advance(session, states, [TEXTS[0, 5:7], TEXTS[0, 190:]]), 2), [want[:, 5:7], want[:, 190:]])


@pytest.mark.parametrize("lowering", [True, False])
def test_the_memory_cap_leaves_the_sequence_usable(lowering):
    session, forks = load(model("spelt"), lowering=lowering, memory_limit=8 << 20, threads=1), []
    state = after(session, TEXTS[0, :100])
    want = advance(session, state.fork(), TEXTS[0, 100:])
    with pytest.raises(LimitError, match="memory cap"):
        forks.extend(state.fork() for _ in range(1000))
    with pytest.raises(LimitError, match="memory cap"):
        list(map(functools.partial(advance, session, tokens=TEXTS[0, 100:]), forks))
    refused = next(fork for fork in forks if fork.length == 100)
    forks.clear()
    assert_same([advance(session, refused, TEXTS[0, 100:])], [want])


@pytest.mark.parametrize(("count", "before", "added"), [(1, 1, 3000), (2, 1000, 1)], ids=["keeping", "joining"])
def test_an_earlier_call_s_memory_gives_way_to_copies(count, before, added):
    def feed(rows, length, work=5000):
        return {"x": np.ones((rows, length, 256), np.float32), "work": np.ones((1, work), np.float32)}

    nodes = "present = Concat<axis=1>(past, x) s = Softmax(work) top = ReduceMax(s) y = Sub(s, top)"
    graph = build(nodes, {**feed(1, 1), "past": sample((1, 0, 256))}, outputs=("y", "present"))
    graph.graph.input[2].type.tensor_type.shape.dim[2].dim_value = 256
    session = load(graph, memory_limit=16 << 20, threads=1)
    states = [session.create_state() for _ in range(count)]
    session.advance(states, feed(count, before))
    session.advance(session.create_state(), feed(1, 1, 3_400_000))
    assert_same(session.advance(states, feed(count, added)), [np.zeros((1, 5000), np.float32)])
    assert states[0].length == before + added


def test_misuse():
    session, one = load(model("grouped")), TEXTS[:1, :1]
    state, pairs = session.create_state(), {"past_key_values.0.key": "present.0.key"}
    past = {"input_ids": one, "past_key_values.0.key": sample((1, 2, 1, SIZE))}
    for kind, message, call in [
        (InvalidError, "belongs to another model", lambda: advance(load(model("grouped")), state, one)),
        (InvalidError, "twice in one batch", lambda: advance(session, [state, state], TEXTS[:2, :1])),
        (InvalidError, "differently", lambda: advance(session, [state, session.create_state(pairs)], TEXTS[:2, :1])),
        (InvalidError, "no states", lambda: advance(session, [], one)),
        (InvalidError, r"\[2,1\]; expected .* 1 state", lambda: advance(session, state, TEXTS[:2, :1])),
        (InvalidError, "one or more positions", lambda: advance(session, state, one[:, :0])),
        (InvalidError, "'input_ids' is missing", lambda: session.advance(state, {})),
        (InvalidError, "comes from the state", lambda: session.advance(state, past)),
        (InvalidError, "no output named 'b'", lambda: session.create_state({"input_ids": "b"})),
        (
            InvalidError,
            "in two pairs",
            lambda: session.create_state({**pairs, "past_key_values.1.key": "present.0.key"}),
        ),
        (InvalidError, "cache_bits is 5", lambda: session.create_state(cache_bits=5)),
        (WrongTypeError, "is int64, but", lambda: session.create_state({"input_ids": "logits"})),
        (WrongTypeError, "must be a State", lambda: advance(session, [None], one)),
        (WrongTypeError, "comes from", exint.State),
    ]:
        with pytest.raises(kind, match=message):
            call()
    assert advance(session, state, one).shape == (1, 1, WORDS)


def test_a_state_outlives_its_session():
    state = after(load(model("grouped")), TEXTS[0, :9])
    gc.collect()
    assert state.fork().length == 9


def test_a_shared_past_and_present_is_appended_to_in_place():
    session, text = load(model("grouped")), TEXTS[:1, :12]
    want, *presents = session.run(None, first_feed(session, text[0]))
    buffers, binding = [np.full((1, 2, 200, SIZE), 7, np.float32) for _ in presents], session.io_binding()
    binding.bind_output("logits")
    for cache, buffer in zip(decoders.CACHES, buffers, strict=True):
        binding.bind_ortvalue_input(f"past_key_values.{cache}", exint.OrtValue.ortvalue_from_numpy(buffer))
        binding.bind_ortvalue_output(f"present.{cache}", exint.OrtValue.ortvalue_from_numpy(buffer))
    for start, end in (0, 10), (10, 11), (11, 12):
        binding.bind_cpu_input("input_ids", text[:, start:end])
        binding.bind_cpu_input("attention_mask", np.ones((1, end), np.int64))
        session.run_with_iobinding(binding)
        assert_same([binding.get_outputs()[0].numpy()], [want[:, start:end]])
    assert_same([buffer[:, :, :12] for buffer in buffers], presents)
    assert all((buffer[:, :, 12:] == 7).all() for buffer in buffers)  # a copy would have made these 0
