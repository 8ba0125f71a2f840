"""Labels as JSON, and with an index on each line."""

import json

import numpy as np
import pytest

from fronts import identity, save

NAMES = ["cat, tabby", "Bär 🐻", "it's"]


@pytest.fixture
def labels(cli, tmp_path):
    """The labels of three classes, or with `fails` the message."""

    def labels(text, name="labels.txt", fails=False):
        files = save(tmp_path / "m.onnx", identity([3])), save(tmp_path / "x.npy", np.float32([3, 2, 1]))
        result = cli("run", *files, "--labels", save(tmp_path / name, text.encode()), "--json", status=int(fails))
        return result.stderr if fails else [best["label"] for best in json.loads(result.stdout)["top"][0]]

    return labels


def lines(form, first=0):
    return "\r\n".join(form.format(i + first, NAMES[i]) for i in (2, 0, 1))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(NAMES),
        "\ufeff" + json.dumps(NAMES, indent=1, ensure_ascii=False),
        json.dumps({i: NAMES[i] for i in (2, 0, 1)}),
        json.dumps({NAMES[i]: i for i in (2, 0, 1)}),
        json.dumps({i: [f"n{i}", name] for i, name in enumerate(NAMES)}),
        json.dumps({"eps": 1e-5, "text": {"ids": [None, True]}, "id2label": dict(enumerate(NAMES))}, indent=2),
        *map(lines, ["{} {}", "{}\t{}", "{:03}: {}", "{};{}", "{}. {}\n"]),
        lines("{} {}", first=1),
        "index,name\n" + lines('{},"{}"'),
        "{" + lines(" {}: {!r},").strip(" ,") + "}",
    ],
)
def test_each_form_gives_the_same_labels(labels, text):
    assert labels(text) == NAMES


@pytest.mark.parametrize(
    "names", [["30 km/h", "50 km/h", "1 way"], ["2", "1", "0"], ["0.5", "1.5", "2.5"], ["[PAD]", "[UNK]", "a"]]
)
def test_plain_labels_stay_as_they_are(labels, names):
    assert labels("\n".join(names)) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('["a", "b"]', "has 2 labels, but the model has 3"),
        ('{"0": "a", "1": "b", "3": "c"}', "skip or repeat"),
        ('{"a": "b"}', "neither a list of labels nor a map"),
        ('["a",\n"b",\n"c', "not valid JSON"),
        (r'["a", "b", "\ud800"]', "not valid JSON"),
        ("[" * 1000 + "]" * 1000, "not valid JSON"),
    ],
    ids=["few", "gap", "other", "cut", "half a character", "deep"],
)
def test_what_is_wrong_is_named(labels, text, cause):
    assert cause in labels(text, "labels.json", fails=True)
