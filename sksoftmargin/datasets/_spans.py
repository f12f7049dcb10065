"""Read texts and their spans from what annotation tools export."""

import warnings
from collections import Counter
from os import PathLike
from pathlib import Path

from sksoftmargin._core.parameters import check_option
from sksoftmargin._core.tokenizer import split_text
from sksoftmargin.datasets._annotators import one_for_each_task
from sksoftmargin.datasets._brat import join_pieces, read_brat
from sksoftmargin.datasets._files import Source, name_of
from sksoftmargin.datasets._json import read_json
from sksoftmargin.datasets._records import Doubts, Record
from sksoftmargin.datasets._unannotated import Words, unannotated_run, unmarked_names
from sksoftmargin.datasets._units import UNITS, convert_offsets


def read_spans(
    path: Source,
    *,
    text_key: str | None = None,
    spans_key: str | None = None,
    offset_unit: str | None = None,
    encoding: str = "utf-8-sig",
) -> tuple[list[str], list[list[tuple[int, int, str]]]]:
    """Read texts and their spans from Prodigy, doccano, Label Studio, spaCy or brat.

    A folder holds brat's ``.txt`` and ``.ann`` files. A file holds JSON or JSON Lines, in one of
    these layouts:

    - Prodigy: ``{"text": ..., "spans": [...]}``. Yes-or-no records are refused.
    - doccano: ``{"text": ..., "label": [[0, 4, "LOC"]]}``, or with ``"entities"``.
    - Label Studio: ``{"data": ..., "annotations": [...]}``, JSON-MIN, or a storage's annotations.
    - spaCy and the NER Annotator: ``[text, {"entities": [[0, 4, "LOC"]]}]``, or ``Doc.to_json()``.

    Texts that were rejected, skipped or never annotated are left out. Of several annotations of a
    text, the one marked as ground truth counts, or else the last that has spans. A warning counts
    the disagreements. See :ref:`annotation_exports`.

    Parameters
    ----------
    path : str, path-like or open file
        The file, plain or gzipped, or a folder of brat with its subfolders.
    text_key : str, default=None
        The key of the text, if it is neither "text" nor the records' only string.
    spans_key : str, default=None
        The key of the spans, if it is an unusual one or the file has several. It can also name a
        span group of spaCy, or a set of labels in Label Studio.
    offset_unit : {"characters", "utf-16", "graphemes"}, default=None
        What the file's offsets count; these differ after an emoji, for instance. By default, the
        unit with which the file's spans best fit their quotes, or else whole words.
    encoding : str, default="utf-8-sig"
        The encoding of a file that has no byte-order mark.

    Returns
    -------
    texts : list of str
        The texts, in the file's order, or that of the sorted paths in a folder.
    spans : list of list of tuple
        Each text's ``(start, stop, type)``, sorted. A span is ``text[start:stop]``.

    Notes
    -----
    **Untouched texts.** doccano writes a text that nobody has opened like one without entities,
    and brat gives it an empty ``.ann`` file. A warning names the texts without spans if they form
    a long run, or if they often hold names that the other texts mark.

    **Offsets.** The whole file is read in one unit. A span that then misses the text that it
    quotes is moved to it, or reported.

    **Label Studio.** A path in a taxonomy becomes a type such as ``"Place/City"``. Regions in HTML,
    dialogues, images and sound are refused, and so are tasks that hold only a text's URL.

    **brat.** A text without an ``.ann`` file is left out. The ``T`` lines give the spans, event
    triggers included; relations, attributes and notes are skipped. Texts keep their line ends. A
    span in several pieces is joined where only white space parts them, as at a line break.
    Otherwise each piece becomes a span, and a warning names the file.

    Examples
    --------
    >>> from io import StringIO
    >>> from sksoftmargin.datasets import read_spans
    >>> read_spans(StringIO('{"text": "Oslo sleeps", "label": [[0, 4, "LOC"]]}'))
    (['Oslo sleeps'], [[(0, 4, 'LOC')]])
    """
    if offset_unit is not None:
        check_option(offset_unit, "offset_unit", UNITS)
    doubts = Doubts()
    if isinstance(path, str | PathLike) and (folder := Path(path).expanduser()).is_dir():
        if text_key is not None or spans_key is not None:
            raise ValueError(f"text_key and spans_key are for JSON, but {path} is a folder.")
        records, units = read_brat(folder, encoding)
    else:
        records, units = read_json(path, text_key, spans_key, encoding)
    records = one_for_each_task([_drop_unlabelled(each, doubts) for each in records], doubts)
    records = [
        record._replace(annotations=join_pieces(record, own, doubts))
        for record, own in zip(records, convert_offsets(records, units, offset_unit, doubts))
    ]
    for message in [*_summarize(doubts), *_check_coverage(path, records)]:
        warnings.warn(message, stacklevel=2)
    spans = [sorted({span[:3] for span in record.annotations}) for record in records]
    return [record.text for record in records], spans


def _drop_unlabelled(record: Record, doubts: Doubts) -> Record:
    labelled = [span for span in record.annotations if span.type]
    if len(labelled) < len(record.annotations):
        doubts.append((record.place, "a span has no label, and is left out"))
    return record._replace(annotations=labelled)


def _summarize(doubts: Doubts) -> list[str]:
    """Return one message for each kind of doubt, with its first place."""
    first = {doubt: place for place, doubt in reversed(doubts)}
    counts = Counter(doubt for _, doubt in dict.fromkeys(doubts))
    return [f"{first[doubt]} ({n} such record(s) in all): {doubt}." for doubt, n in counts.items()]


def _check_coverage(path: Source, records: list[Record]) -> list[str]:
    if len(records) > 1 and not any(record.annotations for record in records):
        return [f"{name_of(path)} has no spans at all. In JSON, name their key with spans_key=."]
    if len(records) >= 10 and all(r.may_be_binary and len(r.annotations) == 1 for r in records):
        return [
            f"{name_of(path)} has exactly one span in each text, and no '_view_id'. If these are "
            "Prodigy's yes-or-no records, the texts' other entities would count as none. Then mark "
            "the rest as unknown: add (0, len(text), None) to each text's spans."
        ]
    advice = (
        "If nobody has annotated them, they would teach a model to find nothing. Export only "
        "finished texts, or use"
    )
    run = unannotated_run([bool(record.annotations) for record in records])
    if not all(records[k].is_submitted for k in run):
        return [
            f"{records[run.start].place}: from here, {len(run)} texts in a row have no spans, "
            f"unlike the rest. {advice}: del texts[{run.start}:{run.stop}], "
            f"spans[{run.start}:{run.stop}]."
        ]
    records = [record for record in records if record.annotations or not record.is_submitted]
    if not (n_empty := sum(not record.annotations for record in records)):
        return []
    names = [{_words(r.text[span.start : span.stop]) for span in r.annotations} for r in records]
    missed = unmarked_names([_words(record.text) for record in records], names)
    return [
        f"{records[k].place}: {n_empty} texts have no spans, but {len(missed)} of them hold names "
        f"that the others mark, such as {missed[k]!r:.40} here. {advice}: texts, spans = "
        "zip(*[(text, own) for text, own in zip(texts, spans) if own])."
        for k in list(missed)[:1]
    ]


def _words(text: str) -> Words:
    return tuple(text[start:stop] for start, stop in split_text(text))
