"""Segmentation and clustering of time series, and distances between them."""

from clusterql.udfs import series_distances, series_lists
from clusterql.udfs.arguments import ITERATIVE, PER, Argument, K, one_of, whole
from clusterql.udfs.clustering import clustering
from clusterql.udfs.declaration import ScalarFunction, TableFunction, declare
from clusterql.udfs.inputs.series import DERIVATIVE, Steps, WholeSeries
from clusterql.udfs.method import Adds, Modelled
from clusterql.udfs.models import shown
from clusterql.udfs.series_lists import LIST

BAND = Argument("band", whole(0), "How many steps a path may stray from the diagonal. It widens for unequal lengths.")
COVARIANCE = Argument("covariance", one_of("diagonal", "full"), "Whether a state's values may be correlated.", "full")
STATES = K.but(help="The number of states. Left out, it is the one of least BIC.")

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

clustering(
    "dtw_cluster",
    kind=WholeSeries(),
    engine="series.dtw_cluster:dtw_cluster",
    family="Time series",
    description="Groups series by shape: k-means under dynamic time warping, with barycentres (DBA) as centres.",
    arguments=[K, BAND, DERIVATIVE, *ITERATIVE],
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
        arguments=[LIST.but(name="a"), LIST.but(name="b"), BAND, DERIVATIVE],
        returns="DOUBLE",
        example="SELECT dtw([1, 2, 3, 3], [1, 1, 2, 4])",
        expression=series_lists.dtw_expression([BAND, DERIVATIVE]),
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
