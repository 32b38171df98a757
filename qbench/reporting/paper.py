"""The errors printed in Figure 5 of "A Framework for Deep Quantification Learning" (ECML 2020)."""

DATASETS = ("imdb", "yelp", "agnews", "20news")
METRICS = ("mae", "rmae", "kld")

# Thousandths: MAE, RMAE and KLD on each of DATASETS in turn.
_FIGURE_5 = {
    "cc": (135, 316, 47, 128, 284, 43, 101, 221, 38, 54, 142, 24),
    "pcc": (154, 361, 64, 146, 325, 59, 116, 253, 51, 62, 162, 32),
    "acc": (77, 242, 22, 76, 237, 28, 51, 150, 14, 31, 109, 11),
    "pacc": (68, 214, 17, 73, 218, 20, 58, 169, 18, 27, 96, 9),
    "ha": (74, 233, 20, 70, 210, 18, 56, 163, 16, 30, 105, 10),
    "readme": (72, 226, 19, 75, 236, 28, 52, 153, 13, 26, 94, 8),
    "dqn-r-con": (62, 195, 13, 59, 176, 12, 47, 137, 10, 25, 88, 7),
    "dqn-r-avg": (65, 204, 14, 62, 184, 13, 49, 143, 11, 26, 92, 7),
    "dqn-r-med": (64, 201, 14, 61, 181, 13, 48, 141, 11, 26, 90, 7),
    "dqn-r-max": (55, 173, 10, 52, 156, 9, 41, 121, 8, 22, 78, 5),
    "dqn-r-nn": (50, 157, 8, 47, 141, 7, 38, 110, 6, 20, 71, 4),
    "dqn-z-con": (53, 167, 9, 50, 150, 8, 40, 117, 7, 21, 75, 5),
    "dqn-z-avg": (56, 176, 11, 52, 156, 9, 42, 123, 9, 22, 79, 6),
    "dqn-z-med": (55, 173, 10, 53, 158, 10, 41, 121, 8, 22, 78, 5),
    "dqn-z-max": (47, 147, 7, 45, 132, 6, 35, 103, 6, 19, 66, 4),
    "dqn-z-nn": (44, 138, 6, 42, 124, 5, 33, 97, 5, 18, 62, 3),
}
METHODS = tuple(_FIGURE_5)


def published(method: str, dataset: str, metric: str) -> float | None:
    metric = "rmae" if metric == "rae" else metric
    if method not in _FIGURE_5 or dataset not in DATASETS or metric not in METRICS:
        return None
    return _FIGURE_5[method][DATASETS.index(dataset) * len(METRICS) + METRICS.index(metric)] / 1000
