"""A stream through any nesting of pipelines, searches and wrappers."""

from typing import Any

from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.stream import Stage, Stream
from sksoftmargin._estimators.streaming import open_stream
from sksoftmargin._wrapped import TaggerWrapper, transformers_of, unwrap
from sksoftmargin.features._stages import stages_of


def stream_through(estimator: Any, lag: int, return_proba: bool) -> Stream:
    nesting = unwrap(estimator)
    tagger, stages = nesting.predictor(), list[Stage]()
    if not isinstance(tagger.model_, ChainModel):
        raise TypeError(f"A stream needs a chain tagger, not a {type(tagger).__name__}.")
    for layer in nesting.layers:
        stages += [stage for step in transformers_of(layer) for stage in stages_of(step)]
        if isinstance(layer, TaggerWrapper):
            stages.append(layer._stream_stage())
    return open_stream(tagger, stages, lag, return_proba)
