"""Label Studio's exports: full JSON, the files of a target storage, and JSON-MIN."""

import re
from typing import Any, NamedTuple

from sksoftmargin.datasets._records import (
    Annotation,
    Export,
    Fields,
    PlacedRecords,
    Record,
    read_span,
    read_texts,
)
from sksoftmargin.datasets._units import CHARACTERS, UTF16

# Keys that place a region in an image, a video, HTML or a dialogue, and not in plain text.
_OTHER_MEDIA = ("x", "points", "rle", "ranges", "sequence", "channel", "startOffset")
_LINK = re.compile(r"https?://\S+|(?:(?:s3|gs|azure-blob)://|/data/|/storage-data/|/tasks/).+")


class _Submission(NamedTuple):
    place: str
    task: Any  # its ID
    data: Fields
    annotation: Fields
    results: list[Fields]


def is_task(fields: Fields) -> bool:
    """Tell whether a record is a task of the full JSON, or an annotation in a storage."""
    task = _as_task(fields)
    return isinstance(task.get("data"), dict) and "text" not in task


def is_min_row(fields: Fields) -> bool:
    """Tell whether a record has labelled regions in the manner of JSON-MIN."""
    return any(map(_holds_regions, fields.values()))


def read_tasks(rows: PlacedRecords, text_key: str | None, spans_key: str | None) -> Export:
    """Return a record for each annotation in tasks of the full JSON."""
    submissions = []
    for number, (place, fields) in enumerate(rows):
        task = _as_task(fields)
        for each in _objects(place, task, "annotations") or _objects(place, task, "completions"):
            data = task["data"] if is_task(task) else {}
            results = _objects(place, each, "result")
            submissions.append(_Submission(place, task.get("id", [number]), data, each, results))
    return _read_submissions(submissions, text_key, spans_key)


def read_min_rows(rows: PlacedRecords, text_key: str | None, spans_key: str | None) -> Export:
    """Return a record for each row of JSON-MIN, which has regions under the project's names."""
    names = dict.fromkeys(k for _, row in rows for k, value in row.items() if _holds_regions(value))
    submissions = []
    for place, row in rows:
        own = [name for name in names if row.get(name) is not None]
        results = [{"from_name": k, "value": v} for k in own for v in _objects(place, row, k)]
        if row["annotation_id"] not in (None, "") if "annotation_id" in row else own:
            submissions.append(_Submission(place, row.get("id"), row, row, results))
    return _read_submissions(submissions, text_key, spans_key)


def _as_task(fields: Fields) -> Fields:
    task = fields.get("task")
    return task | {"annotations": [fields]} if "result" in fields and type(task) is dict else fields


def _read_submissions(
    submissions: list[_Submission], text_key: str | None, spans_key: str | None
) -> Export:
    done = [s for s in submissions if not any(map(s.annotation.get, ("was_cancelled", "skipped")))]
    # The other results are relations, or choices about the whole text.
    regions = [(s.place, r) for s in done for r in s.results if _is_region(r.get("value"))]
    if not regions and (others := [(s.place, r.get("type")) for s in done for r in s.results]):
        place, kind = others[0]
        raise ValueError(f"{place}: the file has Label Studio's {kind!r:.40}, but no spans.")
    names = sorted({str(region.get("from_name")) for _, region in regions})
    if regions and spans_key not in (None, *names):
        raise ValueError(f"{regions[0][0]}: the spans are under {names}, not {spans_key=}.")
    regions = [(place, r) for place, r in regions if spans_key in (None, r.get("from_name"))]
    places = {str(region["to_name"]): place for place, region in regions if "to_name" in region}
    if len(places) > 1:
        if text_key not in places:
            raise ValueError(
                f"{regions[0][0]}: the file has spans in {sorted(places)}. Choose one with "
                "text_key=, or a set of labels with spans_key=."
            )
        regions = [(place, r) for place, r in regions if r.get("to_name") == text_key]
    elif text_key is None:
        text_key = next((name for name in places if any(name in s.data for s in done)), None)
    chosen = {id(region) for _, region in regions}
    spans = [_read_regions(s.place, [r for r in s.results if id(r) in chosen]) for s in done]
    texts = read_texts([(s.place, s.data) for s in done], text_key)
    return Export(list(map(_as_record, done, texts, spans)), (CHARACTERS, UTF16))


def _as_record(submission: _Submission, text: str, spans: list[Annotation]) -> Record:
    place, task, _, annotation, _ = submission
    if spans and _LINK.fullmatch(text) and all(text[s.start : s.stop] != s.quote for s in spans):
        raise ValueError(
            f"{place}: Label Studio has exported the URL of the text, {text!r:.80}, as it does "
            "with valueType='url'. Replace each URL in the export by the text of its file."
        )
    return Record(
        place,
        text,
        spans,
        task=None if task is None else str(task),
        is_ground_truth=annotation.get("ground_truth") is True,
        created=str(annotation.get("created_at") or ""),
    )


def _read_regions(place: str, results: list[Fields]) -> list[Annotation]:
    values = [result["value"] for result in results]
    for result, value in zip(results, values):
        if keys := _other_labels(value) or [key for key in _OTHER_MEDIA if key in value]:
            raise ValueError(
                f"{place}: Label Studio's {result.get('type', keys[0])!r:.40}, with {keys[0]!r}, "
                "marks no offsets in a plain text. Only Labels and Taxonomy on a Text are read. "
                "If the project has those too, name them with spans_key=."
            )
    spans = [span for value in values if "labels" in value for span in read_span(place, value)]
    labelled = {span[:2] for span in spans}
    for value in values:
        if "labels" not in value:
            paths = value.get("taxonomy")
            is_nested = isinstance(paths, list) and all(type(path) is list for path in paths)
            labels = ["/".join(map(str, path)) for path in paths] if is_nested else []
            # On a labelled span, a taxonomy, a choice or a remark is a detail of that span.
            own = read_span(place, value | {"labels": labels})
            spans += (span for span in own if span[:2] not in labelled)
    return spans


def _other_labels(value: Fields) -> list[str]:
    return [key for key in value if key.endswith("labels") and key.isalpha() and key != "labels"]


def _is_region(value: Any) -> bool:
    keys = ("labels", "start", *_OTHER_MEDIA)
    return isinstance(value, dict) and bool(value.keys() & keys or _other_labels(value))


def _holds_regions(values: Any) -> bool:
    return isinstance(values, list) and any(
        _other_labels(value)
        or (value.keys() & ("labels", "taxonomy") and value.keys() & ("start", *_OTHER_MEDIA))
        for value in values
        if isinstance(value, dict)
    )


def _objects(place: str, fields: Fields, key: str) -> list[Fields]:
    values = fields.get(key) or []
    if not (isinstance(values, list) and all(isinstance(each, dict) for each in values)):
        raise ValueError(
            f"{place}: expected a list of objects under {key!r}, but got {values!r:.80}."
        )
    return values
