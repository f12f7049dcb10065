import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sksoftmargin.datasets import read_spans

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXT, SPANS = "Zoë 👩🏽 in San\nJosé", [(0, 3, "PER"), (10, 18, "LOC")]


def units(text, spans):
    def count(offset):
        return len(text[:offset].encode("utf-16-le")) // 2

    return [(count(start), count(stop), label) for start, stop, label in spans]


def objects(spans, keys=("start", "end", "label")):
    return [dict(zip(keys, span)) for span in spans]


def values(text, spans, offsets=None):
    return [
        {"start": a, "end": b, "text": text[start:stop].replace("\n", "\\n"), "labels": [label]}
        for (start, stop, label), (a, b, _) in zip(spans, offsets or spans)
    ]


def annotation(values, **more):
    results = [{"type": "labels", "to_name": "text", "value": value} for value in values]
    return {"result": [*results, {"type": "relation"}], "was_cancelled": False} | more


DOCCANO = "start_offset", "end_offset", "label"
FORMATS = {
    "prodigy": lambda t, s: {"text": t, "spans": objects(s), "answer": "accept", "label": "X"},
    "doccano": lambda t, s: {"id": 1, "text": t, "label": units(t, s), "Comments": []},
    "early doccano": lambda t, s: {"id": 1, "data": t, "label": units(t, s)},
    "doccano with relations": lambda t, s: {"text": t, "entities": objects(units(t, s), DOCCANO)},
    "label studio": lambda t, s: {"data": {"body": t}, "annotations": [annotation(values(t, s))]},
    "json-min": lambda t, s: {"body": t, "ner": values(t, s), "annotation_id": 1, "created_at": ""},
    "spacy": lambda t, s: [t, {"entities": s}],
    "spacy's doc": lambda t, s: {"text": t, "ents": objects(s), "tokens": [{"start": 0}]},
}
LAYOUTS = [
    lambda records, **options: "\n".join(json.dumps(each, **options) for each in records),
    lambda records, **options: "".join(
        f"{json.dumps(each, **options)}\r\n\r\n" for each in records
    ),
    lambda records, **options: json.dumps(records, **options),
    lambda records, **options: json.dumps(records, indent=2, sort_keys=True, **options),
]


@pytest.mark.parametrize("tool", FORMATS)
def test_each_format(saved, tool):
    records = [FORMATS[tool](TEXT, SPANS[::-1]), FORMATS[tool]("none", [])]
    assert read_spans(saved(json.dumps(records))) == ([TEXT, "none"], [SPANS, []])


WORDS = st.text(st.characters(codec="utf-8") | st.sampled_from('👩\u2028\r\n\ufeff"\\'), max_size=4)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=3),
    st.sampled_from(list(FORMATS.values())),
    st.sampled_from(LAYOUTS),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_any_text_in_any_form(saved, contexts, tool, layout, escaped, encoding, pack):
    texts = [f"{before} Oslo {after}" for before, after in contexts]
    spans = [[(len(before) + 1, len(before) + 5, "é")] for before, _ in contexts]
    content = layout(list(map(tool, texts, spans)), ensure_ascii=escaped)
    assert read_spans(saved(pack(content.encode(encoding)))) == (texts, spans)


def read(*records, **options):
    return read_spans(io.StringIO("\n".join(map(json.dumps, records))), **options)


def test_what_prodigy_rejected_is_left_out():
    spans = [span | {"answer": a} for span, a in zip(objects(SPANS), ["accept", "reject"])]
    records = [{"text": TEXT, "spans": spans, "answer": a} for a in ("reject", "ignore", "accept")]
    assert read(*records, {"text": "a", "answer": "accept"}) == ([TEXT, "a"], [SPANS[:1], []])


def test_which_annotation_of_a_task_counts():
    first, second = values(TEXT, SPANS[:1]), values(TEXT, SPANS[1:])
    tasks = [
        {"annotations": [], "predictions": [annotation(first)]},
        {"annotations": [annotation(first, was_cancelled=True)]},
        {
            "annotations": [
                annotation(first),
                annotation(second),
                annotation([], was_cancelled=True),
            ]
        },
        {"annotations": [annotation(first, ground_truth=True), annotation(second)]},
    ]
    _, spans = read(*(task | {"data": {"text": TEXT, "url": ""}} for task in tasks))
    assert spans == [SPANS[1:], SPANS[:1]]


def test_quotes_tell_the_unit_or_get_a_warning():
    early = {"text": TEXT, "label": values(TEXT, SPANS, units(TEXT, SPANS))}
    assert read(early)[1] == [SPANS]
    with pytest.warns(UserWarning, match=r"line 1 \(2 such.*text that it quotes"):
        assert read(early, early, offset_unit="characters")[1][0] == units(TEXT, SPANS)


def test_doccanos_format_with_offsets_in_characters():
    record = {"text": TEXT, "label": SPANS}
    with pytest.warns(UserWarning, match="offset_unit="):
        assert read(record)[1] == [SPANS]
    assert read(record, offset_unit="characters")[1] == [SPANS]
    assert read(record, offset_unit="utf-16")[1] == [[SPANS[0], (8, 16, "LOC")]]


def test_options(saved):
    content = json.dumps({"title": "", "body": "é", "spans": []}, ensure_ascii=False)
    assert read_spans(saved(content.encode("utf-16")), text_key="body", encoding="utf-16")[0] == [
        "é"
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("[]", "no rows"),
        ('{"text": "a"}', "texts but no annotations"),
        ('{"text": "a", "answer": "reject"}', "rejected"),
        ('{"text": "a", "label": []}\n\n{"text": "b', "line 3: not JSON"),
        ("text,label\n", "line 1: not JSON"),
        ('["a", {}]\n{"text": "b", "label": ["good"]}', "line 2: expected a span.*'good'"),
        ('[["a", {}], ["b", {"entities": [[0, "1", "X"]]}]]', "record 2: expected a span"),
        ('{"text": "a", "label": "good"}', "list of spans under 'label'"),
        ('{"title": "a", "body": "b", "spans": []}', "text_key="),
        ('{"text": null, "source": "b", "spans": []}', "expected a text under 'text'"),
        ("3", "expected an object"),
        ("[" * 100_000, "nested too deeply"),
        (b'\n{"text": "\xe9"}', "line 2: .*encoding="),
        ("{}".encode("utf-16-le"), "encoding="),
        (gzip.compress(b"{}", mtime=0)[:-9], "cut short"),
    ],
    ids=lambda value: repr(value)[:25],
)
def test_errors_name_the_place_and_the_cause(saved, content, message):
    with pytest.raises(ValueError, match=f"sample.txt.*{message}"):
        read_spans(saved(content))


KEYS = st.sampled_from("text data spans label labels annotations result value start end".split())  # noqa: SIM905
JSON = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(JSON, st.sampled_from([{}, {"text": "a"}, {"data": {"text": "a"}}]))
def test_any_json_is_read_or_refused(value, base):
    try:
        texts, spans = read(value | base if isinstance(value, dict) else value)
    except ValueError as error:
        assert "The open file" in str(error)
    else:
        assert len(texts) == len(spans) > 0


def test_a_prodigy_export(data_dir):
    texts, spans = read_spans(data_dir / "fashion" / "training.jsonl.gz")
    assert (len(texts), sum(map(len, spans))) == (1235, 527)
    after_emoji = next(
        k for k, text in enumerate(texts) if "Axel Arigato" in text and max(text) > "\uffff"
    )
    assert [texts[after_emoji][a:b] for a, b, _ in spans[after_emoji]] == ["Axel Arigato"]
