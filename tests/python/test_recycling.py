"""The arrays that `run` returns: their memory is used again, but only once nothing refers to it."""

import gc
import pickle
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from graphs import assert_same, build, load, sample

X = {"x": sample((40, 1000))}
MODEL = build("y = Neg(x) z = Abs(x)", X, outputs=("y", "z"))


def test_results_stay_independent_of_each_other_and_of_the_session():
    session, kept = load(MODEL), []
    for turn in range(12):
        x = sample((40 + turn % 3, 1000), seed=turn)
        y, z, again = session.run(["y", "z", "y"], {"x": x})
        again[:] = 0
        kept.append((y[1:], -x[1:]) if turn % 2 else (memoryview(z), abs(x)))
    del session, y, z, again
    gc.collect()
    assert_same([np.asarray(got) for got, _ in kept], [want for _, want in kept])


def test_a_result_is_an_ordinary_array():
    (y,) = load(MODEL).run(["y"], X)
    assert type(y) is np.ndarray
    assert (y.flags.writeable, y.flags.c_contiguous, y.flags.aligned) == (True, True, True)
    assert_same([pickle.loads(pickle.dumps(y)), np.from_dlpack(y)], [-X["x"]] * 2)


def test_a_growing_cache_that_is_fed_back_touches_no_new_pages():
    feed = {"past": sample((10_000, 1024)), "row": sample((1, 1024))}
    session, first = load(build("y = Concat<axis=0>(past, row)", feed), threads=1), feed["past"]
    faults = []
    for _ in range(12):
        (feed["past"],) = session.run(None, feed)
        faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt)
    assert faults[-1] - faults[3] < 8 * 15  # a new array takes 20 huge pages, or 10,000 small ones
    assert_same([feed["past"]], [np.concatenate([first, *[feed["row"]] * 12])])


def test_a_result_that_is_fed_back_is_read_where_it_lies():
    feed = {"x": sample((1000, 1000))}
    session = load(build("y = Neg(x)", feed), threads=1, memory_limit=6 << 20)  # room for the plan, and for no copy
    (twice,) = session.run(None, {"x": session.run(None, feed)[0]})
    assert_same([twice], [feed["x"]])


def test_results_may_be_dropped_by_other_threads():
    session = load(MODEL, threads=1)
    inputs = [sample((40, 1000), seed=seed) for seed in range(40)]
    with ThreadPoolExecutor(3) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs), strict=True):
            assert_same(outputs, [-x, abs(x)])
