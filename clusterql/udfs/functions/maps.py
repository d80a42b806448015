"""Self-organizing maps."""

from clusterql.sql.text import listed
from clusterql.udfs import som_changes
from clusterql.udfs.arguments import SEED, Argument, number, source, whole
from clusterql.udfs.clustering import clustering
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.method import Adds, Modelled, Shown

PLACE = Shown({"x": "INTEGER", "y": "INTEGER"}, lambda own, _: dict(zip("xy", map(int, own["positions"]), strict=True)))
_DISTANCES = ("neighbour_distance", "reach")
DISTANCES = Shown(dict.fromkeys(_DISTANCES, "DOUBLE"), lambda own, _: {name: float(own[name]) for name in _DISTANCES})

clustering(
    "som",
    kind=Vectors(),
    engine="vectors.som:som",
    family="Vectors",
    description="A self-organizing map: a grid of units, in which neighbours hold like rows. Each unit is a cluster. "
    "`cluster_x` and `cluster_y` are its place, from 0, and `cluster_distance` is to it, in scaled units.",
    arguments=[
        Argument("width", whole(1), "The grid's columns. Left out, it gives about 5 sqrt(rows) units, 900 at most."),
        Argument("height", whole(1), "The grid's rows. Left out, it is chosen in the same way."),
        Argument(
            "radius",
            number("a number from 0.1 to 100", lambda value: 0.1 <= value <= 100),
            "How far a row pulls on the grid at the end, in steps. More gives a smoother map, and less a closer fit.",
            0.7,
        ),
        SEED,
    ],
    adds={"cluster_x": Adds("x", "INTEGER"), "cluster_y": Adds("y", "INTEGER"), "cluster_distance": Adds("distance")},
    example="FROM som('customers', 2, 2)",
    model=Modelled("som_model", "vectors.som_model:Map", (PLACE, DISTANCES)),
)

declare(
    TableFunction(
        name="som_changes",
        family="Models",
        description="Compares two sets of rows at each unit of a map. `density_ratio` is the share of `after` there "
        "over the share of `before`, and `change` is 'emerged', 'vanished', 'grew', 'thinned' or 'no change'. "
        "`far_before` and `far_after` count those of a unit's rows that lie off the map.",
        arguments=[
            source("model", "What `som_model` returned, stored or not."),
            source("before", "The earlier rows, with the columns that the map was fitted on."),
            source("after", "The later rows. Their number may differ, and they need no key."),
            Argument(
                "min_ratio",
                number("a number, 1 or more", lambda value: value >= 1),
                "The least factor, up or down, that counts as a change.",
                1.5,
            ),
            Argument(
                "alpha",
                number("a number above 0 and up to 1", lambda value: 0 < value <= 1),
                "The risk to accept that two samples of one distribution show a change anywhere on a map.",
                0.05,
            ),
        ],
        returns=listed(som_changes.COLUMNS),
        example="FROM som_changes($$FROM som_model('customers', 4, 3)$$, 'customers', "
        "'SELECT age, if(age < 40, spend + 2000, spend) AS spend FROM customers')",
        plan=som_changes.plan,
    )
)
