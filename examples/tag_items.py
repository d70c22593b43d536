"""Tag items: fit one chain, then decide three ways, each the best under its own loss."""

import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import bayesnet_mlc as bm

TAGS = {
    "even": [0, 2, 4, 6, 8],
    "prime": [2, 3, 5, 7],
    "large": [5, 6, 7, 8, 9],
    "loop": [0, 6, 8, 9],
}
LOSSES = ["hamming", "subset", "f1"]

# With only the top quarter of each digit to see, there is doubt enough for the loss to matter.
pixels, digit = load_digits(return_X_y=True, as_frame=True)
X = pixels.iloc[:, :16] / 16
Y = pd.DataFrame({tag: digit.isin(digits) for tag, digits in TAGS.items()})
X_train, X_test, Y_train, Y_test = train_test_split(X, Y, test_size=0.5, random_state=0)

chain = bm.ProbabilisticClassifierChain().fit(X_train, Y_train)
posterior = chain.posterior(X_test)
predictions = {loss: posterior.decide(loss).prediction for loss in LOSSES}

print("Test loss (columns) of the decision made for each loss (rows):")
table = {
    loss: {made_for: bm.as_loss(loss).score(Y_test, tags) for made_for, tags in predictions.items()}
    for loss in LOSSES
}
print(pd.DataFrame(table).round(3))

item = (predictions["hamming"] != predictions["subset"]).any(axis=1).idxmax()
print(f"\nItem {item}, on which they disagree:")
for loss, tags in predictions.items():
    print(f"  for {loss}: {', '.join(tags.columns[tags.loc[item]]) or 'no tag'}")
