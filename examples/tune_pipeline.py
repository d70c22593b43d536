"""Tune a model inside a scikit-learn pipeline, and score it on rows that the search never saw."""

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

import bayesnet_mlc as bm

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

pipeline = Pipeline([("pca", PCA(random_state=0)), ("model", bm.AugmentedNaiveBayes())])
grid = {"pca__n_components": [4, 16], "model__structure": ["naive", "tan", "aode"]}
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X_train, y_train)

for name, value in search.best_params_.items():
    print(f"{name}: {value}")
print(f"test accuracy: {search.best_estimator_.score(X_test, y_test):.3f}")
print(search.best_estimator_["model"].network_)
