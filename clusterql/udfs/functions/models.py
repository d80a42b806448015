"""Using a model, and choosing k."""

from clusterql.sql.text import listed
from clusterql.udfs import arguments, choosing
from clusterql.udfs.arguments import Argument, Domain, source, whole
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.documents import choosing as topics
from clusterql.udfs.inputs.series import ID, TIME
from clusterql.udfs.models import using

MODEL = source("model", "What a function such as `kmeans_model` returned, stored or not.")
ROWS = source("source", "Rows, series or documents with the columns that the model was fitted on.")
_EXAMPLE = "$$FROM kmeans_model('customers', 3)$$"
_PASSED_ON = Domain("what the method takes", lambda value: True)

declare(
    TableFunction(
        name="cluster_predict",
        family="Models",
        description="Labels new rows, series or documents by a model. Rows of features stream, so any number may come. "
        "A row with a NULL feature, or of a `per` group that the model lacks, gets a NULL cluster.",
        arguments=[
            MODEL,
            ROWS,
            Argument("top", whole(1), "Above 1: a row for each of the nearest clusters, with `cluster_rank`.", 1),
            ID,
            TIME,
        ],
        returns="what the model's function returns",
        example=f"FROM cluster_predict({_EXAMPLE}, 'SELECT 41 AS age, 850 AS spend')",
        plan=using.cluster_predict,
    )
)

declare(
    TableFunction(
        name="cluster_score",
        family="Models",
        description="How well a model fits its kind of input, in its scaled units, with NULL for what does not apply. "
        "A model of centroids is scored as round Gaussians. A lower `bic` or `aic` is better.",
        arguments=[MODEL, ROWS, ID, TIME],
        returns=listed(using.SCORES),
        example=f"FROM cluster_score({_EXAMPLE}, 'customers')",
        plan=using.cluster_score,
    )
)

declare(
    TableFunction(
        name="fit_trace",
        family="Models",
        description="The objective after each round of a model's last run. Good starts may leave few rounds.",
        arguments=[MODEL],
        returns="iteration, objective",
        example=f"FROM fit_trace({_EXAMPLE})",
        plan=using.fit_trace,
    )
)

declare(
    TableFunction(
        name="choose_k",
        family="Models",
        description="Fits each k from 1 up. `best` marks the least BIC for `gmm`, the HMM and TICC. Otherwise it marks "
        "the highest mean silhouette, taken on up to 5,000 rows or 500 series, among the k that do more than cut off "
        "clusters of under 3% of the items. Documents are scored on a fifth that is held out of the fit, and `best` is "
        "the least k within sampling error of the highest merit: the gain in fit over one topic, times "
        "exp(4 `coherence`), which is the mean NPMI.",
        arguments=[
            source("source", "The rows, series or documents to cluster."),
            Argument(
                "method",
                Domain("a function's name", lambda value: isinstance(value, str), str.lower),
                "A function for vectors, series or documents that takes `k`. 'hmm', 'ticc' and 'dtw' will do.",
                "kmeans",
            ),
            Argument(
                "k_max",
                whole(1, 1000),
                "Left out, it is 10, and doubles while the best k is near it: up to 160, 40 for `gmm`, 20 for series. "
                "For documents, k rises in widening steps while that gains, up to 50.",
            ),
            *(
                Argument(name, _PASSED_ON, "Passed to the method.")
                for name in (
                    *("columns", "key", "scale", "transform", "metric", "covariance", "m", "linkage"),
                    *("band", "derivative", "id", "time", "seed"),
                )
            ),
            arguments.PER,
            *(
                Argument(name, _PASSED_ON, "Passed to the method.")
                for name in (
                    *("window_size", "sparsity", "switch_penalty", "centre"),
                    *("language", "stop_words", "min_documents", "max_share", "max_terms", "idf"),
                )
            ),
        ],
        returns=f"{listed(choosing.COLUMNS)}; for documents {listed(topics.COLUMNS)}",
        example="FROM choose_k('customers', k_max := 6)",
        plan=choosing.plan,
    )
)
