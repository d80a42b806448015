"""Segmentation and clustering of time series, and distances between them."""

from clusterql.udfs import series_distances, series_lists, series_networks, series_sample
from clusterql.udfs.arguments import ITERATIVE, NOT_NEGATIVE, PER, SEED, Argument, K, one_of, source, whole
from clusterql.udfs.clustering import clustering
from clusterql.udfs.declaration import ScalarFunction, TableFunction, declare
from clusterql.udfs.inputs.series import DERIVATIVE, Steps, WholeSeries
from clusterql.udfs.method import Adds, Modelled
from clusterql.udfs.models import shown
from clusterql.udfs.series_lists import LIST

BAND = Argument(
    "band",
    whole(0),
    "How many steps a path may stray from the diagonal. It widens by the difference in length, so 0 compares step "
    "with step only where lengths are equal.",
)
COVARIANCE = Argument("covariance", one_of("diagonal", "full"), "Whether a state's values may be correlated.", "full")
STATES = K.but(help="The number of states. Left out, it is the one of least BIC.")
CENTRE = Argument(
    "centre",
    one_of("barycentre", "medoid"),
    "A cluster's centre: an average of its series (DBA), or the one of them that is nearest to the rest.",
    "barycentre",
    since=1,
)
_ALIGNED = [LIST.but(name="a"), LIST.but(name="b"), BAND, DERIVATIVE]

clustering(
    "hmm_segment",
    kind=Steps(),
    engine="series.hmm:hmm",
    family="Time series",
    description="The state of each step, by a Gaussian hidden Markov model that all the series share. "
    "`cluster_segment` counts the runs of one state from 0 in each series.",
    arguments=[STATES, COVARIANCE, *ITERATIVE],
    example="FROM hmm_segment('series', 3)",
    model=Modelled("hmm_model", "series.hmm:Model", (shown.COVARIANCE, shown.CHAIN)),
)

declare(
    series_lists.segmenter(
        "hmm_segment",
        arguments=[STATES, COVARIANCE, *ITERATIVE],
        description="The state of each element of a list, by a model of that list alone.",
        example="SELECT hmm_segment(list(value ORDER BY t), 3) FROM series",
    )
)

declare(
    TableFunction(
        name="hmm_sample",
        family="Time series",
        description="Draws a series from a hidden Markov model, in the units of its data. Under 'diff' the values "
        "start at 0, and under 'log_return' at 1.",
        arguments=[
            source(
                "model",
                "What `hmm_model` returned, or any table of `cluster`, `centroid`, `transitions`, `variance` or "
                "`covariance`, and optionally `initial`.",
            ),
            Argument("n", whole(0), "The number of steps, for each `per` group.", required=True),
            SEED,
            PER.but(help="One series for each value of these columns. Left out, they are the model's own."),
        ],
        returns="t, the value columns, cluster",
        example="FROM hmm_sample($$FROM hmm_model('series', 3)$$, 100)",
        plan=series_sample.plan,
    )
)

clustering(
    "ticc_segment",
    kind=Steps(),
    engine="series.ticc:ticc",
    family="Time series",
    description="The state of each step, by how the columns depend on each other within a window (TICC). "
    "A state that is not worth its switches is dropped, so there may be fewer than `k`.",
    arguments=[
        STATES,
        Argument("window_size", whole(1), "The steps in a window. Dependencies reach one step less far back.", 5),
        Argument(
            "sparsity",
            NOT_NEGATIVE,
            "The lasso's penalty on correlations: higher gives fewer edges. Left out, it is about the largest "
            "correlation that chance would give a state of that size.",
        ),
        Argument(
            "switch_penalty",
            NOT_NEGATIVE,
            "The log-likelihood that a switch of state costs: higher gives longer segments. Left out, it is "
            "ln(steps) / 2, and up to 12 times that where the series drift.",
        ),
        *ITERATIVE,
    ],
    example="FROM ticc_segment('series', 3)",
    model=Modelled("ticc_model", "series.ticc:Networks", (series_networks.NETWORK,)),
)

clustering(
    "dtw_cluster",
    kind=WholeSeries(),
    engine="series.dtw_cluster:dtw_cluster",
    family="Time series",
    description="Groups series by shape: k-means under dynamic time warping, with barycentres (DBA) or medoids as "
    "centres.",
    arguments=[K, BAND, DERIVATIVE, *ITERATIVE, CENTRE],
    adds={"cluster_distance": Adds("distance")},
    example="FROM dtw_cluster('heartbeats', 2, band := 5)",
    model=Modelled("dtw_model", "series.dtw_cluster:Barycentres"),
)

declare(
    ScalarFunction(
        name="dtw",
        family="Time series",
        description="The square root of the summed squared differences along the best warping path, on the values as "
        "given. NULL elements are passed over.",
        arguments=_ALIGNED,
        returns="DOUBLE",
        example="SELECT dtw([1, 2, 3, 3], [1, 1, 2, 4])",
        expression=series_lists.dtw_expression([BAND, DERIVATIVE]),
    )
)

declare(
    ScalarFunction(
        name="dtw_path",
        family="Time series",
        description="The warping path that `dtw` measures, from first to last. `i` and `j` count from 1, so `a[i]` "
        "meets `b[j]`. NULL elements are passed over, and keep their places.",
        arguments=_ALIGNED,
        returns="STRUCT(i BIGINT, j BIGINT)[]",
        example="SELECT dtw_path([1, 2, 3, 3], [1, 1, 2, 4])",
        expression=series_lists.dtw_path_expression([BAND, DERIVATIVE]),
    )
)

declare(
    TableFunction(
        name="dtw_pairs",
        family="Time series",
        description="The DTW distance of each pair of series once, or of each series' nearest others.",
        arguments=[
            WholeSeries.source,
            Argument("top", whole(1), "How many nearest series to list for each."),
            BAND,
            *WholeSeries.arguments,
            PER,
        ],
        returns="a, b, distance",
        example="FROM dtw_pairs('heartbeats', top := 2)",
        plan=series_distances.plan,
    )
)
