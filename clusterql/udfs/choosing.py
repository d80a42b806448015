"""`choose_k`, and the k of a function that is given none."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.metrics import choice, criteria
from clusterql.engine.metrics.choice import Trial
from clusterql.engine.series.collection import SeriesSet
from clusterql.errors import InputError
from clusterql.sql.text import listed, literal
from clusterql.udfs import fitting
from clusterql.udfs.binding import Call
from clusterql.udfs.declaration import TABLE_FUNCTIONS
from clusterql.udfs.documents import choosing as topics
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.graph import Edges
from clusterql.udfs.inputs.kind import Items
from clusterql.udfs.inputs.series import Steps, WholeSeries
from clusterql.udfs.inputs.stream import Streams
from clusterql.udfs.job import Job
from clusterql.udfs.method import METHODS, Method
from clusterql.udfs.steps import Options, step

COLUMNS = {"k": "INTEGER"} | dict.fromkeys(("sse", "silhouette", "hartigan", "log_likelihood", "bic"), "DOUBLE")
COLUMNS["best"] = "BOOLEAN"

# Where no k is given, it is chosen on at most this many rows, steps and series.
_FIT_ROWS, _FIT_STEPS, _FIT_SERIES = 20_000, 50_000, 500
_SILHOUETTE_ROWS, _SILHOUETTE_SERIES = 5_000, 500
_SILHOUETTE_WORK, _LEAST_SILHOUETTE_ROWS = 1_600_000_000, 2_000  # pairs x columns, so wide rows get a smaller sample
_STRETCH = 1_000  # steps in a row, in a sample of a long series


def plan(call: Call) -> str:
    choices = {n: m for n, m in METHODS.items() if "k" in m.arguments and not isinstance(m.kind, Edges | Streams)}
    name = {"hmm": "hmm_segment", "ticc": "ticc_segment", "dtw": "dtw_cluster"}.get(call["method"], call["method"])
    if name not in choices:
        raise InputError(f"method must be one of {listed(map(literal, choices))}, not {literal(call['method'])}")
    own = {argument.name: argument for argument in TABLE_FUNCTIONS[name].arguments[1:]}
    passed = {
        a: value for a, value in call.arguments.items() if value is not None and a not in ("source", "method", "k_max")
    }
    if foreign := passed.keys() - own.keys():
        raise InputError(f"{name} has no argument {min(foreign)}")
    call.arguments |= {argument.name: argument.check(passed.get(argument.name)) for argument in own.values()}
    job = Job.of(call, choices[name], "source")
    run, columns = (topics.choose, topics.COLUMNS) if choices[name].kind.of_terms else (choose, COLUMNS)
    job.scope.refuse_clash(list(columns))
    rows = job.encoding.decode(job.run(run, {GROUP: "BIGINT"} | columns), {})
    return f"SELECT {listed([*(column.sql for column in job.scope.per), *columns])} FROM {rows} ORDER BY {GROUP}, k"


@step
def choose(options: Options, given: dict[str, Frame]) -> Frame:
    method = METHODS[options["method"]]

    def rows(items: Items) -> Iterator[tuple[float, ...]]:
        attempt = _attempts(method, items.data, options)
        trials, best = _survey(method, attempt, options["k_max"], len(items.names) * fitting.SECONDS_PER_ROW)
        beyond = [] if np.isnan(best.scores.sse) else [attempt(trials[-1].k + 1)]  # Hartigan's rule looks one ahead
        for trial, rule in zip(trials, choice.hartigan(trials + beyond), strict=False):
            sse, log_likelihood, bic, _ = trial.scores
            yield trial.k, sse, trial.silhouette, rule, log_likelihood, bic, trial is best

    return fitting.tabulated(method.kind, options, given, rows, list(COLUMNS))


def best_k(method: Method, data: Any, options: Options) -> int:
    if method.kind.of_terms:
        return topics.best_k(method, data, options)
    if isinstance(method.kind, Steps):
        data = data.stretches(_FIT_STEPS, _STRETCH)
    elif isinstance(method.kind, WholeSeries):
        data = data.take(_evenly(len(data), _FIT_SERIES))
    else:
        data = data[_evenly(len(data), _FIT_ROWS)]
    return _survey(method, _attempts(method, data, options), None)[1].k


def _evenly(count: int, most: int) -> Any:
    return np.arange(min(count, most)) * count // min(count, most)


def _has_density(method: Method) -> bool:
    return method.model_function("log_likelihood", {}) is not None


def _survey(
    method: Method, attempt: Callable[[int], Trial], k_max: int | None, seconds: float = 0.0
) -> tuple[list[Trial], Trial]:
    by_bic = _has_density(method)
    widest = 20 if isinstance(method.kind, Steps | WholeSeries) else 40 if by_bic else 160
    trials = choice.survey(attempt, k_max, widest, by_bic, seconds)
    return trials, choice.best(trials, by_bic)


def _attempts(method: Method, data: Any, options: Options) -> Callable[[int], Trial]:
    silhouettes = _silhouettes(method, data, options)
    by_model = isinstance(data, SeriesSet) or _has_density(method)

    def attempt(k: int) -> Trial:
        result = method.run(data, options | {"k": k}, None)
        sizes = np.bincount(result.labels)
        if by_model:
            scores = method.judge(result.model, data, options)
        else:
            from clusterql.engine.vectors.centroids import from_labels

            model = result.model if method.model else from_labels(data, result.labels)
            scores = criteria.of_centroids(data, result.labels, model.centroids)
        values = silhouettes(result.labels) if len(sizes) > 1 else np.array([np.nan])
        return Trial(k, sizes, scores, float(values.mean()))

    return attempt


def _silhouettes(method: Method, data: Any, options: Options) -> Callable[[Labels], Floats]:
    """From all the labels to the silhouettes of a sample."""
    from clusterql.engine.metrics.silhouette import silhouette, silhouette_of

    if isinstance(method.kind, Steps):
        return lambda labels: np.array([np.nan])
    if not isinstance(data, SeriesSet):
        affordable = max(_LEAST_SILHOUETTE_ROWS, math.isqrt(_SILHOUETTE_WORK // data.shape[1]))
        rows = _evenly(len(data), min(_SILHOUETTE_ROWS, affordable))
        points = data[rows]
        return lambda labels: silhouette(points, labels[rows])
    from clusterql.engine.series.dtw_pairs import dtw_pairs

    chosen = _evenly(len(data), _SILHOUETTE_SERIES)
    pairs, distances = dtw_pairs(data.take(chosen), band=options["band"]), np.zeros((len(chosen), len(chosen)))
    distances[pairs.a, pairs.b] = distances[pairs.b, pairs.a] = pairs.distance
    return lambda labels: silhouette_of(distances, labels[chosen])
