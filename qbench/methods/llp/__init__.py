"""Learning from label proportions (LLP).

These methods train on bags of documents whose class shares are known and whose labels are not. Each
learns a classifier of single documents, and a sample's estimate is the count of its predictions.
"""
