"""How far an estimate may be off: intervals, for benchmarks and for `predict` alike.

`choosing` picks the kind. A model that was validated on real groups or bags gets `conformal`
intervals, and any other gets the `bootstrap`'s. `drift` adjusts either for the drift that the new
rows show. The `bayes` kinds are used only when they are asked for.
"""
