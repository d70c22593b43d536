"""Ask what-if questions: how do some labels change once others are known?"""

import pandas as pd
from sklearn.datasets import load_digits

import bayesnet_mlc as bm

TAGS = {
    "even": [0, 2, 4, 6, 8],
    "prime": [2, 3, 5, 7],
    "large": [5, 6, 7, 8, 9],
    "loop": [0, 6, 8, 9],
}

pixels, digit = load_digits(return_X_y=True, as_frame=True)
X = pixels.iloc[:, :16] / 16  # The top quarter of each digit.
Y = pd.DataFrame({tag: digit.isin(digits) for tag, digits in TAGS.items()})
chain = bm.ProbabilisticClassifierChain().fit(X[:1500], Y[:1500])

# Take the unseen digit about which the chain is least sure.
item = X.loc[[chain.posterior(X[1500:]).decide("subset").risk.idxmax()]]

# Evidence flows both ways: "loop" is last in the chain, and still informs the labels before it.
questions = {
    "nothing known": None,
    "if it has a loop": {"loop": True},
    "if even and prime": {"even": True, "prime": True},
}
answers = {
    question: chain.posterior(item, evidence=known).marginals().xs(True, axis=1, level=1).iloc[0]
    for question, known in questions.items()
}
print("P(tag):")
print(pd.DataFrame(answers).T.rename_axis(columns=None).round(2))
