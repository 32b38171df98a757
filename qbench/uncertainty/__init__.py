"""How far an estimate may be off: intervals, for benchmarks and for `predict` alike."""
