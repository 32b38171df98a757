"""Aggregators, which turn the encoded rows of a sample into its class prevalences (shares).

Each method here has two classes. The `Aggregation` declares its name and settings, and `calibrate`
fits it on held-out rows. What that returns is the fitted aggregator: a `@storable` dataclass whose
`aggregate(rows, samples)` takes a pool of rows (pool, d) and returns (samples, classes). The tags
and field names of those dataclasses are the model file's format.

In formulas, p is the prevalences, π the training prevalences, and s(x) the posterior of row x. The
registry finds every aggregation that is declared in this package.
"""
