"""Edge lists."""

from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.errors import InputError
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema, names
from clusterql.sql.text import PREFIX, listed, literal, shown
from clusterql.udfs import arguments, batches
from clusterql.udfs.arguments import FLAG, NAME, NAMES, SOURCE, Argument
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs.features import TIME_NAMES
from clusterql.udfs.inputs.kind import Items, Kind, Reading, Scope
from clusterql.udfs.steps import Options

ENDS = Argument("columns", NAMES, "The two columns that hold an edge's ends, where the defaults do not fit.")
WEIGHT = Argument("weight", NAME, "The column of edge weights, if it is not `weight`.")
NODES = Argument("nodes", SOURCE, "A table of nodes (`node`, `id` or its first column), so that isolated ones count.")
DIRECTED = Argument("directed", FLAG, "Whether an edge points from its source to its target.", False)

_SOURCE, _TARGET, _WEIGHT = (PREFIX + name for name in ("source", "target", "weight"))


def node_column(schema: Schema, argument: str) -> Column:
    if not schema.columns:
        raise InputError(f"{argument} has no column of nodes")
    return schema.find("node", "id") or schema.columns[0]


def _ends(schema: Schema, named: list[str] | None) -> list[Column]:
    if named:
        if len(ends := schema.require_all(named, "columns")) != 2:
            raise InputError("columns must name the two ends of an edge, as in columns := ['caller', 'callee']")
        return ends
    for pair in (("source", "target"), ("src", "dst")):
        if len(ends := [column for name in pair if (column := schema.find(name))]) == 2:
            return ends
    if len(schema.columns) < 2:
        raise InputError(f"an edge needs two columns, such as source and target, but there is only: {schema}")
    first, second, *others = schema.columns
    if others and _may_describe_edge(first, second, others[0]):
        raise InputError(
            f"{first.sql} may be an end of each edge, or only describe it. Name the two ends, as in "
            f"columns := [{literal(second.name)}, {literal(others[0].name)}]"
        )
    return [first, second]


def _may_describe_edge(first: Column, second: Column, third: Column) -> bool:
    """A log of calls or messages often starts with its own id or time, and the two ends follow."""
    is_time = first.name.lower() in TIME_NAMES or (first.is_moment and not second.is_moment)
    is_id = [column.is_named_as_id or column.name.lower() == "id" for column in (first, second, third)]
    return is_time or (is_id[0] and is_id[1] == is_id[2] and second.type == third.type)


def _node_type(columns: list[Column]) -> str:
    """A type that holds the values of all of them."""
    if len({column.type for column in columns}) == 1:
        return columns[0].type
    if all(column.is_integer for column in columns):
        return "BIGINT"
    if all(column.is_number for column in columns):
        return "HUGEINT" if all(column.type.endswith(("INT", "INTEGER")) for column in columns) else "DECIMAL(38,9)"
    return "VARCHAR"


def _as_node(pipeline: Pipeline, value: str, column: Column, type: str) -> str:
    """Rounding to the common type must not make one node of two."""
    if type.startswith("DECIMAL") and not column.is_integer:
        return pipeline.exactly(value, column, type, f"{column.sql} is read as {type}", "Give all nodes one type")
    return f"CAST({value} AS {type})"


@dataclass(frozen=True)
class Edges(Kind):
    source = arguments.source("edges", "The edges: `source` and `target`, and `weight` if present.")
    arguments = (ENDS, WEIGHT, NODES)
    optional = (DIRECTED,)
    returns = "node"
    batched_rows = 2048  # an edge brings two nodes and two neighbours at most, and sections.SMALL is twice this

    def plan(self, scope: Scope) -> Reading:
        call, pipeline = scope.call, scope.pipeline
        weight = scope.free.require(call["weight"], "weight") if call["weight"] else scope.free.find("weight")
        ends = _ends(scope.free.without([weight]), call["columns"])
        nodes = call.sources.get("nodes")
        node = nodes and node_column(nodes.schema.without(nodes.schema.find(c.name) for c in scope.cuts), "nodes")
        type = _node_type([*ends, node] if node else ends)
        edge = shown(names([*scope.cuts, *ends]))
        columns = [column.sql for column in scope.cuts]
        for end, alias in zip(ends, (_SOURCE, _TARGET), strict=True):
            loose = pipeline.error(f"the column {end.sql} is NULL on the edge \0. Filter such rows out", edge)
            value = _as_node(pipeline, end.sql, end, type)
            columns.append(f"{pipeline.checked(value, (f'{end.sql} IS NULL', loose))} AS {alias}")
        if weight:
            columns.append(f"{self._weight(scope, weight, edge)} AS {_WEIGHT}")
        elif nodes:
            columns.append(f"CAST(1 AS DOUBLE) AS {_WEIGHT}")
        relation = pipeline.step("edges", f"SELECT {listed(columns)} FROM {scope.source.held(pipeline)}")
        if node:
            relation = self._with_nodes(scope, relation, node, type)
        return Reading(
            relation,
            {"weight": _WEIGHT} if weight or nodes else {},
            [Column("node", type)],
            {"source": [Column(_SOURCE, type)], "target": [Column(_TARGET, type)]},
        )

    def _weight(self, scope: Scope, weight: Column, edge: str) -> str:
        if not weight.is_number:
            raise InputError(
                f"the column {weight.sql} is {weight.type}, not a number. Cast it; in a file, look for a decimal "
                "comma or a marker for missing values"
            )
        value = f"CAST({weight.sql} AS DOUBLE)"
        message = "the edge \0 has \0. A weight must be a finite number, 0 or more"
        wrong = scope.pipeline.error(message, edge, shown([weight.name]))
        return scope.pipeline.checked(value, (f"({value} >= 0 AND isfinite({value})) IS NOT TRUE", wrong))

    def _with_nodes(self, scope: Scope, edges: str, node: Column, type: str) -> str:
        """A loop of no weight on each node brings it into the graph and changes nothing else."""
        nodes = scope.call.sources["nodes"]
        # Nodes belong to every group and period that their own table does not name.
        missing = [column for column in scope.cuts if not nodes.schema.find(column.name)]
        everywhere = f", (SELECT DISTINCT {listed(c.sql for c in missing)} FROM {edges}) g" if missing else ""
        cuts = [f"CAST({'g' if c in missing else 'n'}.{c.sql} AS {c.type})" for c in scope.cuts]
        end = _as_node(scope.pipeline, f"n.{node.sql}", node, type)
        loops = f"SELECT {listed([*cuts, end, end, '0'])} FROM {nodes.held(scope.pipeline)} n{everywhere}"
        return scope.pipeline.step("with_nodes", f"FROM {edges} UNION ALL {loops} WHERE n.{node.sql} IS NOT NULL")

    def load(self, frame: Frame, options: Options, coding: object = None) -> Items:
        return self.load_batch(frame | {"group": None}, options)[0]

    def load_batch(self, frame: Frame, options: Options) -> tuple[Items, Ints]:
        from clusterql.engine.graph.graph import Graph

        by_end = None if frame.get("group") is None else np.tile(frame["group"], 2)
        groups, nodes, ends = batches.paired(by_end, np.concatenate([frame["source"], frame["target"]]))
        sections = np.concatenate([[0], np.flatnonzero(groups[1:] != groups[:-1]) + 1, [len(nodes)]])
        source, target = ends.reshape(2, -1)
        directed = bool(options.get("directed"))
        graph = Graph.from_edges(len(nodes), source, target, frame.get("weight"), directed, sections)
        return Items(graph, nodes, nodes), groups

    def smooth(self, items: Items, past: Items, past_labels: Labels, weight: float | None) -> Items:
        from clusterql.engine.change.smoothing import Past
        from clusterql.engine.change.smoothing_graphs import smooth_graph

        before = Past(past.data, past_labels, past.keys)
        graph = smooth_graph(items.data, items.names, before, weight)
        return items if graph is None else replace(items, data=graph)
