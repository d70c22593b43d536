from bayesnet_mlc.evaluation.published import PAPER_SETS, PaperSplits, paper_dataset  # noqa: F401
