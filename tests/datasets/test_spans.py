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
    "storage": lambda t, s: annotation(values(t, s), task={"data": {"body": t}}),
    "span group": lambda t, s: {"text": t, "ents": [], "spans": {"sc": objects(s)}},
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
    with pytest.warns(UserWarning, match=r"line 3 \(1 such.*annotators of a text disagree"):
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


OSLO = {"text": "Oslo", "label": [[0, 4, "L"]]}
L = [(0, 4, "L")]


@pytest.mark.parametrize(
    ("annotated", "other"),
    [
        (OSLO, {"text": "Lima"}),
        (OSLO, {"text": "Lima", "label": None}),
        (OSLO, {"id": 2}),
        (["Oslo", {"entities": L}], ["Lima", {}]),
        ({"text": "Oslo", "entities": L, "label": "good"}, {"text": "Lima", "label": "bad"}),
        (FORMATS["json-min"]("Oslo", L), {"body": "Lima", "annotation_id": None}),
        (FORMATS["json-min"]("Oslo", L), {"body": "Lima"}),
        (FORMATS["storage"]("Oslo", L), FORMATS["storage"]("Lima", []) | {"was_cancelled": True}),
        (FORMATS["prodigy"]("Oslo", L), {"text": "Lima", "answer": "accept", "_view_id": "choice"}),
    ],
)
def test_what_was_never_annotated_is_left_out(annotated, other):
    assert read(other, annotated, other) == (["Oslo"], [L])


def test_the_ner_annotator_skips_texts_and_counts_in_utf16():
    pair = ["😀我在北京市", {"entities": [[4, 6, "L"]]}]
    export = {"classes": ["L"], "annotations": [None, pair, None]}
    assert read(export) == ([pair[0]], [[(3, 5, "L")]])


@pytest.mark.parametrize(("before", "after"), [(50, 0), (0, 50), (25, 25)])
def test_a_long_run_without_spans_is_named(before, after):
    empty = OSLO | {"label": []}
    records = [OSLO, empty, OSLO, OSLO, OSLO] * (before // 5) + [empty] * 150 + [OSLO] * after
    remedy = rf"line {before + 1}: .*150 texts.*del texts\[{before}:{before + 150}\]"
    with pytest.warns(UserWarning, match=remedy):
        assert len(read(*records)[0]) == 200
    read(*(record | {"answer": "accept"} for record in records))  # Someone has seen these.


def test_rare_entities_are_no_unannotated_run():
    assert len(read(*([OSLO] + [OSLO | {"label": []}] * 40) * 5)[0]) == 205
    with pytest.warns(UserWarning, match="no spans at all"):
        read(*[{"text": "Oslo", "label": [], "ner": L}] * 2)


@pytest.mark.parametrize(
    "view",
    [
        {"_view_id": "ner"},
        {"_view_id": "ner", "spans": []},
        {"_view_id": "spans"},
        {"_view_id": "classification"},
        {"_view_id": "review", "view_id": "ner"},
    ],
)
def test_prodigys_yes_or_no_records_are_refused(view):
    manual = FORMATS["prodigy"]("Oslo", L) | {"_view_id": "ner_manual"}
    with pytest.raises(ValueError, match=r"line 2: .*Prodigy's yes-or-no records"):
        read(manual, manual | view)


@pytest.mark.parametrize(
    "fields",
    [
        {"answer": "accept", "entities": L},
        {"entities": L, "label": "good"},
        {"entities": L, "label": ["good"], "spans": []},
        {"entities": L, "label": L},
        {"entities": {"hashtags": [{"indices": [0, 4]}]}, "label": L},
        {"ents": [], "spans": {"other": [], "sc": [[0, 4, "L", "Q585"]]}},
    ],
)
def test_spans_are_found_beside_other_keys(fields):
    assert read({"text": "Oslo"} | fields) == (["Oslo"], [L])


@pytest.mark.parametrize("other", [[], [[0, 4, "M"]]])
def test_keys_that_disagree_need_a_choice(other):
    records = [{"text": "Oslo", "ents": L, "spans": {"sc": spans}} for spans in (L, other)]
    with pytest.raises(ValueError, match=r"line 2: .*spans_key='ents' or spans_key='sc'"):
        read(*records)
    assert read(*records, spans_key="ents")[1] == [L, L]
    assert read(*records, spans_key="sc")[1] == [L, list(map(tuple, other))]
    assert read({"text": "Oslo", "mine": L}, spans_key="mine")[1] == [L]
    with pytest.raises(ValueError, match="spans_key='typo'"):
        read(*records, spans_key="typo")


def task(*annotations, **data):
    return {"id": 1, "data": data or {"text": "Oslo"}, "annotations": list(annotations)}


CHOICE = {"result": [{"type": "choices", "to_name": "text", "value": {"choices": ["good"]}}]}


def rival_records(layout, spans, number):
    found, date = values("Oslo", spans), {"created_at": f"2024-01-0{number}"}
    return {
        "json-min": {"id": 1, "text": "Oslo", "annotation_id": number}
        | date
        | ({"label": found} if found else {"sentiment": "good"}),
        "storage": (annotation(found) if found else CHOICE) | date | {"task": task()},
        "prodigy": FORMATS["prodigy"]("Oslo", spans) | {"_input_hash": 7},
    }[layout]


@pytest.mark.parametrize("layout", ["json-min", "storage", "prodigy"])
def test_several_annotators_give_one_text(layout):
    assert read(rival_records(layout, L, 1), rival_records(layout, L, 2)) == (["Oslo"], [L])
    records = [rival_records(layout, s, n) for n, s in enumerate([[(0, 4, "M")], L, []], 1)]
    with pytest.warns(UserWarning, match=r"\(1 such.*disagree") as caught:
        assert read(*records[:: -1 if layout == "json-min" else 1]) == (["Oslo"], [L])
    assert caught[0].filename == __file__


def test_a_last_annotation_of_choices_loses_no_spans():
    annotated = annotation(values("Oslo", L))
    with pytest.warns(UserWarning, match="disagree"):
        assert read(task(annotated, CHOICE))[1] == [L]
    assert read(task(annotated), task(CHOICE, text="no"))[1] == [L, []]
    with pytest.raises(ValueError, match="'choices', but no spans"):
        read(task(CHOICE))


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ({"start": "/p[1]", "end": "/p[1]", "hypertextlabels": ["L"]}, "hypertextlabels"),
        ({"start": "0", "end": "0", "paragraphlabels": ["L"]}, "paragraphlabels"),
        ({"start": 0, "end": 1, "startOffset": 0, "labels": ["L"]}, "startOffset"),
        ({"x": 1, "y": 2, "rectanglelabels": ["L"]}, "rectanglelabels"),
        ({"x": 1, "y": 2, "labels": ["L"]}, "'x'"),
        ({"start": 0, "end": 4, "channel": 0, "labels": ["L"]}, "channel"),
    ],
)
def test_label_studios_other_media_are_refused_by_name(value, name):
    for record in task(annotation([value])), {"text": "Oslo", "other": [value], "annotation_id": 1}:
        with pytest.raises(ValueError, match=f"line 1: .*{name}.*spans_key="):
            read(record)
    assert read(record | {"ner": values("Oslo", L)}, spans_key="ner")[1] == [L]


@pytest.mark.parametrize("url", ["https://example.org/Oslo.txt", "/data/upload/1/a b.txt"])
@pytest.mark.parametrize("quote", [{}, {"text": "Oslo"}])
def test_a_url_is_not_the_text(url, quote):
    with pytest.raises(ValueError, match="the URL of the text"):
        read(task(annotation([{"start": 0, "end": 4, "labels": ["L"]} | quote]), text=url))
    assert read(task(annotation(values(url, L)), text=url)) == ([url], [L])


def test_taxonomies_and_details_of_spans():
    region = {"start": 0, "end": 4, "text": "Oslo"}
    taxonomy = region | {"taxonomy": [["Place", "City"]]}
    for record in task(annotation([taxonomy])), {"text": "Oslo", "kind": [taxonomy]}:
        assert read(record)[1] == [[(0, 4, "Place/City")]]
    details = [taxonomy, region | {"choices": ["sure"]}, region | {"text": ["a remark"]}]
    assert read(task(annotation(values("Oslo", L) + details)))[1] == [L]
    with pytest.warns(UserWarning, match="a span has no label"):
        assert read(task(annotation([region | {"labels": []}])))[1] == [[]]


def test_one_text_key_serves_the_whole_file():
    def marked(name):
        return {"result": [{"to_name": name, "value": values("Oslo", L)[0]}]}

    first = task(marked("title"), title="Oslo", text="Lima")
    assert read(first, task(annotation([]), title="b", text="c"))[0] == ["Oslo", "b"]
    second = task(marked("text"), title="b", text="Oslo")
    with pytest.raises(ValueError, match=r"\['text', 'title'\].*text_key="):
        read(first, second)
    assert read(first, second, text_key="text") == (["Lima", "Oslo"], [[], [(0, 4, "L")]])


def covered(*records, **options):
    texts, spans = read(*records, **options)
    return [text[start:stop] for text, own in zip(texts, spans) for start, stop, _ in own]


GRAPHEMES = ["\r\n", "e\u0301", "👩🏽", "👩\u200d👩\u200d👧", "🇳🇴", "1\ufe0f\u20e3", "कि", "น้ำ"]


@pytest.mark.parametrize("grapheme", [*GRAPHEMES, "\u1112\u1161\u11ab"])
def test_doccano_may_count_graphemes(grapheme):
    record = {"text": f"{grapheme * 3} to Oslo now", "label": [[7, 11, "L"]]}
    assert covered(record) == covered(record, offset_unit="graphemes") == ["Oslo"]


def test_one_unit_serves_the_whole_file():
    telling = {"text": "a\r\nb\r\nto Oslo", "label": [[7, 11, "L"]]}
    either = {"text": "😀我在北京市", "label": [[3, 5, "L"]]}
    assert covered(either) == ["在北"]
    assert covered(telling, either) == ["Oslo", "北京"]
    with pytest.warns(UserWarning, match=r"line 3 \(1 such.*cuts a word.*graphemes"):
        assert covered(telling, telling, telling | {"label": [[9, 13, "L"]]})[:2] == ["Oslo"] * 2


def test_cats_tell_doccano_from_spacy():
    record = {"text": "😀我在北京市", "entities": [[4, 6, "L"]]}
    assert covered(record | {"cats": ["travel"]}) == ["北京"]
    assert covered(record | {"cats": {"travel": 1.0}}) == ["京市"]


@pytest.mark.parametrize("lead", ["", "😀 e\u0301 "])
@pytest.mark.parametrize("count", [lambda text, spans: spans, units])
def test_offsets_that_count_crlf_as_one_are_mended(lead, count):
    plain = lead + "\n" * 300 + "Oslo Oslo San\nJosé"
    spans = [(len(plain) - 13, len(plain) - 9, "L"), (len(plain) - 8, len(plain), "L")]
    text = plain.replace("\n", "\r\n")
    expected = [(len(text) - 14, len(text) - 10, "L"), (len(text) - 9, len(text), "L")]
    assert read({"text": text, "label": values(plain, spans, count(plain, spans))})[1] == [expected]


def test_a_span_is_moved_to_its_quote_or_reported():
    def record(text):
        return {"text": text, "label": values("Oslo", L)}

    assert read(record("Go to Oslo"))[1] == [[(6, 10, "L")]]
    with pytest.warns(UserWarning, match="moved to the nearest"):
        assert read(record("Go Oslo, Oslo"))[1] == [[(3, 7, "L")]]
    with pytest.warns(UserWarning, match="They are kept"):
        assert read(record("Lima"))[1] == [L]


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
        ('{"text": "a", "label": [[0, 1, "X"]]}\n{"data": {}}', "line 2: the layout changes"),
        ('{"title": "a", "label": []}\n{"body": "b", "label": []}', "line 1: .*text_key="),
        ('{"text": "a", "label": [[7, 0, 1, "X"]]}', "expected a span"),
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


NAMES = "text data spans label labels annotations result value start end task taxonomy answer id"
KEYS = st.sampled_from([*NAMES.split(), "_view_id", "annotation_id", "to_name", "from_name"])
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


CITIES = ["Oslo", "Lima", "New York", "Riga", "Baku"]


def test_scattered_texts_that_nobody_annotated_are_named():
    done = [{"text": f"To {city}.", "label": [[3, 3 + len(city), "L"]]} for city in CITIES]
    untouched = [{"text": f"In {city}, then.", "label": []} for city in CITIES]
    nothing = {"text": "York is no New place.", "label": []}
    records = [each for pair in zip(done, untouched) for each in (*pair, nothing)] * 2
    with pytest.warns(UserWarning, match="line 2: 20 texts have no spans, but 10 .*'Oslo'"):
        assert len(read(*records)[0]) == 30
    read(*(record | {"answer": "accept", "_view_id": "ner_manual"} for record in records))
    read(*done * 2, *untouched[:2], nothing)  # A few slips are no sign.


def question(city, answer="accept", start=0, **more):
    span = {"start": start, "end": start + len(city), "label": "L"} | more
    return {"text": f"{city} {city}", "spans": [span], "answer": answer}


@pytest.mark.parametrize(
    "records",
    [
        [question("Oslo", score=0.5, rank=0), {"text": "No", "answer": "accept"}],
        [question("Oslo"), question("Lima", "reject"), question("Riga", "reject")],
        [question(city, start=start) for city in ("Oslo", "Lima") for start in (0, 5)],
    ],
)
def test_yes_or_no_records_are_known_without_their_view(records):
    with pytest.raises(ValueError, match=r"line 1: .*yes-or-no records.*'ner_manual'"):
        read(*records)


def test_accepted_records_of_one_span_each_are_ambiguous():
    records = list(map(question, CITIES * 2))
    with pytest.warns(UserWarning, match="exactly one span in each text.*yes-or-no"):
        assert len(read(*records)[0]) == 10
    assert len(read(*(record | {"_view_id": "ner_manual"} for record in records))[0]) == 10
    assert len(read(*records, {"text": "No", "answer": "accept"})[0]) == 11


def test_a_byte_order_mark_gives_the_encoding(saved):
    assert read_spans(saved(json.dumps(OSLO).encode("utf-16"))) == (["Oslo"], [L])
