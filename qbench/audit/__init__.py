"""Audits: a person labels a random sample of the rows, and the labels correct the model's shares.

An audit is a stratified sample survey of the user's table, and the code uses survey sampling's
words:

    population             all rows of the table, as it is today
    round                  one run of `qbench pick`
    frame                  the rows that a round drew from in one group; the table may grow later
    stratum                rows that were in the same frames, and so were equally likely to be drawn
    inclusion probability  that likelihood: n labelled rows over the stratum's N
    design weight          its inverse, N / n: the number of rows that one labelled row stands for
    nonresponse            picks that were left blank or deleted

The modules, in the order in which an audit happens:

    population   the parsed table, which picking and matching look rows up in
    identities   rows' ids, and the checksums by which a frame is found again
    picking      `qbench pick`: the strata, the number of picks in each, and the draw
    focus        the chances of picks that serve one class, and that class's count
    forecast     how wide the intervals will be
    pick_files   the columns of the file that the person fills in; `pick_workbook` writes xlsx
    labellers    the majority of several people's labels, and their agreement
    matching     `predict --audit`: finds each pick's row and label, or refuses the file
    frames       finds the rows that each pick was drawn from
    strata       crosses the frames into strata, and gives the design weights
    nonresponse  splits a stratum whose labels are not missing at random
    ppi          one group's shares, from its labels and the model's posteriors
    pooling      several groups' shares, which borrow from one another

`qbench estimate` takes labels that `pick` did not draw. `selection` finds their design weights.
"""
