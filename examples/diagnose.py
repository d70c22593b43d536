"""Diagnose when most findings are missing, and a missed tumour costs more than a false alarm."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import bayesnet_mlc as bm

X, target = load_breast_cancer(return_X_y=True, as_frame=True)
y = target.map({0: "malignant", 1: "benign"}).rename("tumour")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
model = bm.AugmentedNaiveBayes("tan").fit(X_train, y_train)

# Nothing is imputed: the network sums over whatever was not measured.
patients = X_test.mask(np.random.default_rng(0).random(X_test.shape) < 0.9)
print(f"{patients.isna().mean(axis=None):.0%} of the findings are missing.")

# Rows are the truth and columns the diagnosis, both in the order of model.classes_.
costs = bm.CostMatrix([[0, 1], [20, 0]])
for name, loss in [("equal costs", "subset"), ("a miss costs 20", costs)]:
    diagnosis = model.predict(patients, loss=loss)
    missed = ((y_test == "malignant") & (diagnosis == "benign")).sum()
    alarms = ((y_test == "benign") & (diagnosis == "malignant")).sum()
    print(f"{name}: {missed} missed, {alarms} false alarms, cost {20 * missed + alarms}")
