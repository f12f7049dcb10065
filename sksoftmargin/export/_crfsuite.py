"""From CRFsuite's models to chain taggers, and back."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._estimators.data import Columns
from sksoftmargin._estimators.markers import USUAL_MARKERS
from sksoftmargin._input.dicts import Vocabulary
from sksoftmargin._input.labels import sorted_classes
from sksoftmargin._wrapped import TaggerWrapper, unwrap
from sksoftmargin.datasets._files import FilePath, replacing
from sksoftmargin.export._crfsuite_format import (
    MAX_WEIGHT,
    CrfsuiteModel,
    pack_weights,
    read_weights,
)

# CRFsuite exponentiates a token's score, a sum of weights, as it is; exp(710) overflows.
_LARGE_WEIGHT = 100.0
_SAFE_PENALTY = 250.0


def read_crfsuite(path: FilePath) -> ChainSoftmaxMarginTagger:
    """Read a model that CRFsuite, python-crfsuite or sklearn-crfsuite has trained.

    Every offset, count and name in the file is checked. The format has no checksum, so a change to
    the digits of a weight cannot be noticed.

    Parameters
    ----------
    path : str or path-like
        The binary model. It may have up to 5,000 labels, and names of up to 100,000 bytes.

    Returns
    -------
    ChainSoftmaxMarginTagger
        A fitted tagger of feature dicts with CRFsuite's labellings and marginals; it may settle an
        exact tie differently. The file does not say how it was trained, so ``C`` has its default.

    Raises
    ------
    ValueError
        If the file is damaged, cut short, of another format or too large for the memory.

    See Also
    --------
    write_crfsuite : The other way.

    Examples
    --------
    >>> import usaddress
    >>> from sksoftmargin.export import read_crfsuite
    >>> tagger = read_crfsuite(usaddress.MODEL_PATH)
    >>> tagger.predict([usaddress.tokens2features(["12", "Elm", "St"])])[0]
    ['AddressNumber', 'StreetName', 'StreetNamePostType']
    """
    return tagger_of(load_weights(path))


def write_crfsuite(
    model: Any,
    path: FilePath,
    *,
    bias: str | None = None,
    first: str | None = None,
    last: str | None = None,
) -> None:
    """Write a chain tagger as a CRFsuite model, with the same labellings and marginals.

    CRFsuite has no intercepts, no start or end weights and no constraints. They are folded into
    the transitions and the weights of a *marker*, a feature with the value 1 on every token, on
    the first alone or on the last alone. Any one marker is enough, and it need not have occurred
    in training. "bias", "BOS", "EOS", "__BOS__" and "__EOS__" need not be named if they were such
    markers in all of the training data. A model with ``fit_intercept=False`` needs none, unless a
    tag scheme limits its first or last label.

    Parameters
    ----------
    model : ChainSoftmaxMarginTagger or compat.CRF
        A fitted model, without hidden states or features on its transitions; or a search or
        calibration of one.
    path : str or path-like
        The file, which is replaced only once it is complete.
    bias : str, default=None
        A feature that every token will have.
    first : str, default=None
        A feature that the first token of each sequence will have, and no other.
    last : str, default=None
        A feature that the last token of each sequence will have, and no other.

    See Also
    --------
    read_crfsuite : The other way.

    Notes
    -----
    The weights are multiplied by a finite ``beta``. At ``beta=inf`` only the labellings carry over.
    Labels become strings. Unnamed columns are called "0", "1", ..., and the components of a vector
    "key:0", "key:1", ...

    What the constraints forbid gets a large negative weight. For a first or last label that has no
    marker of its own it is -250, since a larger one would overflow CRFsuite's marginals.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import pycrfsuite
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.export import write_crfsuite
    >>> X = [[{"bias": 1, "word": word} for word in words] for words in (["in", "Oslo"], ["in"])]
    >>> model = ChainSoftmaxMarginTagger(constraints="bio").fit(X, [["O", "B-LOC"], ["O"]])
    >>> tagger = pycrfsuite.Tagger()
    >>> with TemporaryDirectory() as folder:
    ...     write_crfsuite(model, f"{folder}/model.crfsuite")
    ...     _ = tagger.open(f"{folder}/model.crfsuite")
    >>> tagger.tag(X[0])
    ['O', 'B-LOC']
    """
    save_weights(weights_of(model, bias=bias, first=first, last=last), path)
    chain = _plain_chain(model).model_
    largest = chain.beta * _largest(chain.coef, chain.intercept) if chain.beta < np.inf else 0.0
    if largest > _LARGE_WEIGHT:
        warnings.warn(
            f"Times beta, the weights reach {largest:.3g}. CRFsuite will tag correctly, but its "
            "marginals overflow where a score exceeds 709. Lower beta or C if you need them.",
            stacklevel=2,
        )


def load_weights(path: FilePath) -> CrfsuiteModel:
    with Path(path).expanduser().open("rb") as file:
        try:
            return read_weights(file)
        except ValueError as error:
            problem = str(error).removesuffix(".")
            raise ValueError(f"Cannot read {path} as a CRFsuite model: {problem}.") from None


def save_weights(weights: CrfsuiteModel, path: FilePath) -> None:
    content = pack_weights(weights)
    with replacing(path) as file:
        file.write(content)


def tagger_of(weights: CrfsuiteModel) -> ChainSoftmaxMarginTagger:
    """Return the conditional random field that has these weights."""
    K = len(weights.labels)
    order = sorted(range(K), key=weights.labels.__getitem__)
    vocabulary, listed, _ = Vocabulary().extend([[weights.attributes]])
    rows = np.argsort(listed.matrix.indices)  # A vocabulary sorts its names.
    tagger = ChainSoftmaxMarginTagger(cost=None, fit_intercept=False)
    tagger.columns_ = Columns.of_vocabulary(vocabulary)
    tagger.model_ = ChainModel(
        classes=sorted_classes(weights.labels),
        cost=np.zeros((K, K)),
        counts=np.zeros(K),
        coef=weights.state[rows].take(order, axis=1).T,
        intercept=np.zeros(K),
        transition=weights.transition[np.ix_(order, order)],
        start=np.zeros(K),
        end=np.zeros(K),
        transition_mask=np.zeros((K + 2, K)),
        transition_coef=np.zeros((0, K, K)),
    )
    return tagger


def weights_of(model: Any, **given: str | None) -> CrfsuiteModel:
    """Return the weights of a CRFsuite model that gives each labelling the same score."""
    tagger = _plain_chain(model)
    chain, names = tagger.model_, _feature_names(tagger)
    markers = _check_markers(given) or chain.markers
    scale = chain.beta if chain.beta < np.inf else 1.0
    state, transition = scale * chain.coef.T, scale * (chain.transition + chain.intercept)
    start, end = scale * (chain.start + chain.intercept), scale * chain.end
    largest = _largest(state, transition, start, end)
    if not largest < MAX_WEIGHT / 1e9:
        raise ValueError(f"The model has a weight of {largest}, which cannot be written.")

    is_forbidden, penalty = np.isneginf(chain.transition_mask), 1e6 * max(largest, 1.0)
    # Without its own marker, a penalty is folded into the transitions, and there it can overflow.
    mild = _SAFE_PENALTY if largest <= _LARGE_WEIGHT else penalty
    start = start - is_forbidden[-2] * (penalty if "first" in markers else mild)
    end = end - is_forbidden[-1] * (penalty if "last" in markers else mild)

    # For any v:  v[y_T] - v[y_1] = sum_{t>1} (v[y_t] - v[y_{t-1}]),
    #             v[y_1] = sum_t v[y_t] - sum_{t>1} v[y_t].
    extra: dict[str, Floats] = {}
    if "last" in markers:
        extra[markers["last"]] = end
    else:
        transition, start = transition + (end - end[:, np.newaxis]), start + end
    if "first" in markers:
        extra[markers["first"]] = start
    elif "bias" in markers:
        extra[markers["bias"]], transition = start, transition - start
    elif "last" in markers:
        extra[markers["last"]] = end + start
        transition = transition - (start - start[:, np.newaxis])
    elif np.ptp(start):
        usual = [f"{role}={name!r}" for name, role in USUAL_MARKERS.items() if name in names]
        raise ValueError(
            "CRFsuite has no intercepts and no weights or constraints for the first and last "
            "label, so a feature must carry them. Name one that is 1 on every token (bias=...), on "
            "the first alone (first=...) or on the last alone (last=...); it may be a new one that "
            "you add when tagging. Or fit with fit_intercept=False and no tag scheme."
            + (f" By its name, {' or '.join(usual)} may be such a feature." if usual else "")
        )
    transition[is_forbidden[:-2]] = -10 * penalty

    unseen = [name for name in extra if name not in names]
    names, state = names + unseen, np.vstack([state, np.zeros((len(unseen), len(start)))])
    for name, added in extra.items():
        state[names.index(name)] += added
    return CrfsuiteModel(list(map(str, chain.classes.tolist())), names, state, transition)


def _largest(*weights: Array) -> float:
    return float(np.max([np.abs(array).max(initial=0.0) for array in weights]))


def _plain_chain(model: Any) -> Any:
    """Return the fitted tagger, if CRFsuite can do what it does."""
    nesting = unwrap(model)
    tagger = nesting.predictor()
    if nesting.transformers or nesting.find(TaggerWrapper) or not hasattr(tagger, "transition_"):
        raise TypeError(
            f"Expected a ChainSoftmaxMarginTagger or a compat.CRF, not a {type(model).__name__}. "
            "CRFsuite computes no features: of a pipeline pass the last step."
        )
    if len(tagger.coef_) > len(tagger.classes_):
        raise ValueError("CRFsuite has no hidden states. Fit with n_hidden_states=1.")
    if np.size(getattr(tagger, "transition_coef_", ())):
        raise ValueError(
            "CRFsuite has no features on transitions, so it cannot hold transition_coef_. Fit "
            "with transition_features=None."
        )
    if hasattr(tagger, "duration_"):
        raise ValueError("CRFsuite has no durations. Fit with durations=None.")
    if tagger.decoder != "map":
        raise ValueError(
            f"CRFsuite predicts the labelling with the highest score, unlike "
            f"decoder={tagger.decoder!r}. Call set_params(decoder='map') first."
        )
    return tagger


def _feature_names(tagger: Any) -> list[str]:
    """Return a name for each column of ``coef_``."""
    known = getattr(tagger, "feature_names_in_", range(tagger.n_features_in_))
    names = [str(known[column]) for column in getattr(tagger, "kept_features_", range(len(known)))]
    if len(names) != tagger.coef_.shape[1]:
        raise ValueError(f"coef_ has {tagger.coef_.shape[1]} columns for {len(names)} features.")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{count} features are called {name!r:.60}. Give each its own name.")
    return names


def _check_markers(given: dict[str, str | None]) -> dict[str, str]:
    markers = {role: name for role, name in given.items() if name is not None}
    for role, name in markers.items():
        if not isinstance(name, str):
            raise TypeError(f"{role} must be the name of a feature, not {name!r}.")
    if len(set(markers.values())) < len(markers):
        raise ValueError(f"bias, first and last must be different features, not {markers}.")
    return markers
