"""`sbm`."""

from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.steps import Options, python_step, step

COLUMNS = {"source": "BIGINT", "target": "BIGINT", "source_block": "INTEGER", "target_block": "INTEGER"}


def plan(call: Call) -> str:
    nothing = {"rows": ("range(1)", {"row": "range"})}  # a step needs an input, and all of this one's are arguments
    return f"FROM {python_step(call.pipeline, draw, call.arguments, nothing, COLUMNS)}"


@step
def draw(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.graph.sbm import sbm

    graph = sbm(options["sizes"], options["probabilities"], options["seed"])
    return {name: getattr(graph, name) for name in COLUMNS}
