"""Each group's shares with their intervals, and the totals and changes that follow from them.

An estimate is a value, and each step is a function that returns one.

| File | Holds |
| --- | --- |
| `estimate.py` | `Estimate`, and the functions from one estimate to another |
| `measures.py` | What is estimated: the classes, merged classes, and the mean of ordered ones |
| `from_model.py` | An estimate from the model alone |
| `from_audit.py` | Estimates from checked rows, group by group or pooled |
| `groups.py` | `estimate_groups`, which takes those steps for `qbench predict` |
| `remarks.py` | Its warnings and notes |
| `comparing.py` | Whether groups differ, allowing for sampling noise and for many comparisons |
| `changes.py` | Changes between groups, and totals over them |
| `periods.py` | Where groups lie in time, and the series that they make |
| `trends.py` | Smoothed rates and change points, by the model of `local_level.py` |
| `row_labels.py` | The table of `--labels` |
"""
