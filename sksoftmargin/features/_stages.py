"""Fitted transformers as stages of a stream."""

from typing import Any

from sksoftmargin._core.saving import shallow_copy
from sksoftmargin._core.stream import Stage, as_rows, context_of_words
from sksoftmargin._core.windows import windows
from sksoftmargin._core.words.templates import parse_template
from sksoftmargin.features._frames import list_tokens
from sksoftmargin.features._token_features import TokenFeatures
from sksoftmargin.features._tokenwise import Tokenwise
from sksoftmargin.features._windows import Windows, read_numbers


def stages_of(transformer: Any) -> list[Stage]:
    """Return what a transformer does to the rows of one growing sequence."""
    if not isinstance(transformer, Tokenwise | Windows | TokenFeatures):
        raise TypeError(
            f"A stream cannot run the step {type(transformer).__name__}, since it cannot know "
            "which rows that looks at. It takes Tokenwise, Windows and TokenFeatures."
        )
    step = shallow_copy(transformer)  # A later fit must not change the stream.

    def transform(rows: Any) -> Any:
        return step.transform([as_rows(rows)]).stacked()

    if isinstance(step, Tokenwise):
        return [transform]
    if isinstance(step, Windows):
        add = windows(step.sizes_, step.center)
        return [lambda rows: read_numbers(step, [as_rows(rows)]).matrix, add]
    columns = None if step.columns is None else step.columns_
    templates = map(parse_template, step.templates_)
    return [
        lambda rows: list_tokens([rows], columns, step._header)[0][0],
        context_of_words(transform, templates, step._word_lists, step.embeddings),
    ]
