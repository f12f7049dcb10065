"""
A script for sklearn-crfsuite
=============================

Apart from its imports, this is a script for sklearn-crfsuite: feature dicts, a search over ``c1``
and a flat metric. At the end the best model goes into CRFsuite's own format, and comes back.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, train_test_split

from sksoftmargin.compat import CRF, metrics
from sksoftmargin.datasets import make_digit_dates
from sksoftmargin.export import read_crfsuite, write_crfsuite

images, digits = make_digit_dates(200, random_state=0)
X = [[{f"ink{i}": True for i in np.flatnonzero(d > d.mean())} for d in date] for date in images]
y = [list(map(str, date)) for date in digits]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

penalties = [0.1, 1, 10]
scorer = make_scorer(metrics.flat_f1_score, average="weighted")
search = GridSearchCV(CRF(c2=5), {"c1": penalties}, scoring=scorer, cv=2).fit(X_train, y_train)
print(metrics.flat_classification_report(y_test, search.predict(X_test), digits=3))

plt.semilogx(penalties, search.cv_results_["mean_test_score"], "o-")
plt.xlabel("c1")
plt.ylabel("F1 in cross-validation")
plt.show()

# %%
# python-crfsuite can tag with this file, and a file that it has trained is read in the same way.
with TemporaryDirectory() as folder:
    path = Path(folder, "dates.crfsuite")
    write_crfsuite(search.best_estimator_, path)
    accuracy = read_crfsuite(path).score(X_test, y_test)
    print(f"{path.stat().st_size:,} bytes, token accuracy {accuracy:.3f}")
