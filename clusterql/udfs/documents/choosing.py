"""`choose_k` for documents, and the k of a topic model that is given none."""

from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.change.smoothing import evenly
from clusterql.engine.topics.corpus import Corpus
from clusterql.udfs import fitting
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs.kind import Items
from clusterql.udfs.method import METHODS, Method
from clusterql.udfs.steps import Options, step

if TYPE_CHECKING:
    from clusterql.engine.topics.choice import Trial

COLUMNS = {"k": "INTEGER"} | dict.fromkeys(("sse", "log_likelihood", "perplexity", "coherence"), "DOUBLE")
COLUMNS["best"] = "BOOLEAN"
_FIT_DOCUMENTS = 5_000  # where no k is given, it is chosen on at most so many


def _survey(method: Method, corpus: Corpus, options: Options, k_max: int | None) -> "tuple[list[Trial], Trial]":
    from clusterql.engine.topics import choice

    log_likelihood = method.model_function("log_likelihood", {})
    return choice.survey(corpus, lambda part, k: method.run(part, options | {"k": k}, None), log_likelihood, k_max)


def best_k(method: Method, corpus: Corpus, options: Options) -> int:
    return _survey(method, corpus.take(evenly(np.arange(len(corpus)), _FIT_DOCUMENTS)), options, None)[1].k


@step
def choose(options: Options, given: dict[str, Frame]) -> Frame:
    method = METHODS[options["method"]]

    def rows(items: Items) -> list[tuple[float, ...]]:
        trials, best = _survey(method, items.data, options, options["k_max"])
        return [(*trial, trial is best) for trial in trials]

    return fitting.tabulated(method.kind, options, given, rows, list(COLUMNS))
