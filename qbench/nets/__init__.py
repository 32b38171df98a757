"""Flax networks, and the one loop that trains them.

A network is an encoder and a head (`network.py`). A method chooses the head and the loss, and
supplies the batches (`batches.py`). `step.py` is one update of the weights, and `training.py` the
loop around it. The encoders are in `encoders.py`.
"""
