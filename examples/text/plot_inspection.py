"""
Looking inside a model
======================

*What has my tagger learnt, and why did it make this mistake?*

The functions of ``sksoftmargin.inspection`` take an estimator, a pipeline or a search.
This tagger reads handwritten dates of the 2020s.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV

from sksoftmargin import ChainSoftmaxMarginTagger, inspection
from sksoftmargin.datasets import make_digit_dates

# The greater beta is, the smaller the C that suits it.
grid = [
    {"beta": [beta], "C": middle * np.logspace(-1, 1, 5)}
    for beta, middle in [(0.1, 3), (1, 0.3), (np.inf, 0.03)]
]
search = GridSearchCV(ChainSoftmaxMarginTagger(tol=1e-2, random_state=0), grid, cv=3)
search.fit(*make_digit_dates(200, random_state=0))

# %%
# The transitions show the calendar: most dates start with 0 or 1, and few have 0 twice in a row.
_, axes = plt.subplot_mosaic("tts\nttc", figsize=(10, 5.5), layout="constrained")
inspection.plot_transitions(search, ax=axes["t"])
inspection.plot_search(search, ax=axes["s"])
inspection.plot_convergence(search, ax=axes["c"])
plt.show()

# %%
# Which pixels speak most for a 7?
pixels = [f"row {row}, column {column}" for row in range(8) for column in range(8)]
for pixel, weight in inspection.top_features(search, 3, feature_names=pixels)[7]:
    print(f"{weight:+.2f}  {pixel}")

# %%
# Take a date that is misread, and compare the terms of the prediction with those of the truth.
X, y = make_digit_dates(20, subset="test", random_state=1)
index = next(i for i, date in enumerate(search.predict(X)) if date != y[i])
for name, date in ("predicted", None), ("true", y[index]):
    explanation = inspection.explain_prediction(search, X, index, y=date, feature_names=pixels)
    print(name, explanation.prediction, explanation.format(1), sep="\n", end="\n\n")
