"""The Deep Quantification Network, DQN.

Qi, Khaleel, Tavanapong, Sukul and Peterson, "A Framework for Deep Quantification Learning", ECML
2020. The numbers of sections, equations and algorithms in this package are that paper's.

DQN does not classify documents. It reads a *tuplet*, a set of m documents, and gives the shares of
the classes in it. A sample's estimate is the mean of that answer over tuplets cut from the sample.

    documents --4.2--> tuplets --4.3--> features --4.4--> one vector --4.5--> class shares
                       (b, m)           (b, m, d)         (b, |f|)            (b, |C|)

From the paper to the code:

    4.2  random tuplets             tuplets.py    random_tuplets
    4.2  Zipf tuplets, Equation 6   tuplets.py    zipf_tuplets
    4.3  a document's features      model.py      its docstring; the LSTM itself is in `nets`
    4.4  CAT, AVG, MED, MAX, NN     model.py      POOLINGS
    4.5  the class distribution     model.py      PoolingHead
    3    JSD, Equation 5            model.py      jensen_shannon
    4.6  the loss, Equation 7       training.py   its docstring, which follows one training step
    4.6  Algorithm 1, training      training.py   Dqn.fit
    4.6  Algorithm 2, testing       training.py   MeanOverTuplets
    5.3  hyperparameters            training.py   the settings of Dqn, and of its base class
    5.5  DQN-R-*, DQN-Z-*           training.py   RandomDqn, ZipfDqn

`variants.py` has the methods that are not in the paper: dqn-u-*, dqn-doc and dqn-s-*.

The paper's symbols, and their names here:

    m    tuplet_size                 P    the true shares of a tuplet
    d    hidden_size                 P̂    the softmax of the head's logits
    |C|  n_classes                   λ    weight_decay
    b    batch_size / tuplet_size    k    epochs in Algorithm 1, and partitions in Algorithm 2
    z    the skew, up to max_skew

Each place where qbench departs from the paper has a paragraph that begins "Departure", and says
whether `--preset paper` undoes it. docs/reproduction.md has the measured effects.

Only `model.py` imports JAX. The others import it inside functions, so that listing the methods
stays quick.
"""
