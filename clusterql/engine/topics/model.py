"""What every method for documents fits: weighted terms for each cluster."""

from dataclasses import dataclass

from clusterql.engine.arrays import Floats, Ints, Labels


@dataclass(frozen=True)
class Topics:
    """A sparse row for each cluster, in which terms ascend. Each term that the model knows is in at least one row."""

    offsets: Ints  # int64, (clusters + 1,)
    terms: Labels  # positions in the vocabulary of the corpus
    weights: Floats  # float64: the term's probability in the topic; for nmf and bisect, a vector of length 1
    floor: Floats  # by cluster: the weight of a known term that its row does not list
    prior: Floats  # by cluster: its share of the Dirichlet prior on a document's topics, or 0
    idf: Floats  # by term of the vocabulary: what its counts are multiplied by. Ones where there is no weighting

    def __len__(self) -> int:
        return len(self.offsets) - 1
