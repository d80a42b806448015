"""A state to the fields that store it, and back."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.labels import positions
from clusterql.errors import InputError
from clusterql.udfs import frames
from clusterql.udfs.frames import Frame, Lists, Texts
from clusterql.udfs.inputs.stream import DURATIONS, coding_of
from clusterql.udfs.method import engine_function
from clusterql.udfs.steps import Options
from clusterql.udfs.streams.clocks import Clock
from clusterql.udfs.streams.table import FIELDS, STATE, differs

if TYPE_CHECKING:
    from clusterql.engine.streams.micro import Algorithm
    from clusterql.engine.streams.state import State

ALGORITHMS = {"clustream": "streams.clustream:CluStream", "denstream": "streams.denstream:DenStream"}
_FORMAT = 1
_ARRAYS = [name for name, type in FIELDS.items() if type.endswith("[]")]
_ALTERED = "the state is not as it was made. Give all rows of one state, unchanged but for cluster"


@dataclass(frozen=True)
class Stored:
    state: "State"
    labels: Ints  # the table's cluster, for each slot of `state.micro`


def algorithm(options: Options, stored: dict[int, Stored]) -> "Algorithm":
    """With the call's settings, which must be those of the stored states if there are any."""
    make: Any = engine_function(ALGORITHMS[options["method"]])
    given = {field.name: options[field.name] for field in fields(make) if options[field.name] is not None}
    found = [each.state.algorithm for each in stored.values()]
    for earlier in set(found):
        for name, value in given.items():
            if value != (kept := getattr(earlier, name)):
                spell = Clock(options["clock"]).spell_duration if name in DURATIONS else str
                raise InputError(differs(name, spell(value), "not set" if kept is None else spell(kept)))
    return found[0] if found else make(**given)


def _checksum(header: str, arrays: dict[str, np.ndarray]) -> int:
    """Kernels do not check bounds, so nothing may reach them that was not made here."""
    total = zlib.crc32(f"{header} {[arrays[name].size for name in _ARRAYS]}".encode())
    for name in _ARRAYS:
        total = zlib.crc32(arrays[name].tobytes(), total)
    return total


def pack(states: "Sequence[State]", rows: Sequence[int]) -> Frame:
    """`FIELDS` and "batches" of each state, on the first of its so many rows."""
    firsts, count = np.cumsum([0, *rows[:-1]]), sum(rows)
    texts = [_header(state) for state in states]
    arrays = [state.closed._asdict() | vars(state.receipts) | {"open_rows": state.open_rows} for state in states]
    codes, checksums = np.full(count, -1), np.ma.masked_all(count, np.int64)
    codes[firsts], checksums[firsts] = np.arange(len(states)), list(map(_checksum, texts, arrays))
    packed: Frame = {"header": Texts(codes, texts), "checksum": checksums}
    for name in (*_ARRAYS, "batches"):
        lengths = np.zeros(count + 1, np.int64)
        lengths[firsts + 1] = [each[name].size for each in arrays]
        packed[name] = Lists(np.concatenate([each[name] for each in arrays], axis=None), lengths.cumsum())
    return packed


def _header(state: "State") -> str:
    header = {"format": _FORMAT, "settings": vars(state.algorithm), "scaled": state.scaled.tolist()}
    return json.dumps(header | {"late_rows": state.late_rows, "origin": state.origin, "watermark": state.watermark})


def unpack(method: str, stored: Frame, row: int) -> "State":
    from clusterql.engine.streams.micro import Micro
    from clusterql.engine.streams.receipts import Receipts
    from clusterql.engine.streams.state import State

    def array(name: str, type: str) -> np.ndarray:
        lists = stored[name]
        return np.array(lists.values[lists.offsets[row] : lists.offsets[row + 1]], "f8" if type == "DOUBLE[]" else "i8")

    arrays = {name: array(name, FIELDS[name]) for name in _ARRAYS}
    code = stored["header"].codes[row]
    text = stored["header"].words[code] if code >= 0 else ""
    batches = array("batches", "BIGINT[]")
    if _checksum(text, arrays) != stored["checksum"][row] or len(batches) % 2:
        raise InputError(_ALTERED)
    header = json.loads(text)
    if header["format"] != _FORMAT:
        raise InputError(f"{STATE} was written by a later release of clusterql. Upgrade to read it")
    scaled = np.array(header["scaled"])
    arrays |= {name: arrays[name].reshape(-1, len(scaled)) for name in ("means", "scatters", "columns", "open_rows")}
    arrays["merges"] = arrays["merges"].reshape(-1, 4)
    arrays["axes"] = arrays["axes"].reshape(len(arrays["ids"]), len(scaled) if len(arrays["axes"]) else 0)
    closed = Micro(**{name: arrays[name] for name in Micro._fields})
    batches = batches.reshape(-1, 2) if len(batches) else Receipts.none().batches
    return State(
        engine_function(ALGORITHMS[method])(**header["settings"]),
        scaled,
        closed,
        arrays["open_rows"],
        header["origin"],
        header["watermark"],
        header["late_rows"],
        Receipts(batches, arrays["tally"], arrays["hashes"]),
    )


def load(method: str, given: dict[str, Frame]) -> dict[int, Stored]:
    """Each group's, from the frames of `Table.inputs`."""
    states, found = given.get("states", {}), {}
    rows = {int(group): row for row, group in enumerate(states["group"])} if frames.length(states) else {}
    if len(rows) < frames.length(states):
        raise InputError("the table holds more than one state for a group. Give one state, or a versioned table")
    for group, labels in frames.split(given.get("labels", {}), "group"):
        if group not in rows:
            raise InputError(_ALTERED)
        state, order = unpack(method, states, rows[group]), np.argsort(labels["id"])
        if not np.array_equal(labels["id"][order], np.sort(state.micro.ids)):
            raise InputError(_ALTERED)
        found[group] = Stored(state, labels["cluster"][order[positions(labels["id"][order], state.micro.ids)]])
    return found


def refuse_other_width(state: "State", points: np.ndarray) -> None:
    if len(points) and points.shape[1] != len(state.scaled):
        raise InputError(f"the rows have {points.shape[1]} values each, and the state's have {len(state.scaled)}")


def centres(points: Floats, described: list[Options], options: Options) -> Frame:
    """A column for each feature, in the user's units. The one vector among them takes the dimensions left over."""
    values, width = coding_of(points.shape[1], options).decode(points), points.shape[1] - len(described) + 1
    starts = np.cumsum([0, *(width if feature["form"] == "vector" else 1 for feature in described)])
    return {
        feature["name"]: Lists.of_rows(values[:, at : at + width]) if feature["form"] == "vector" else values[:, at]
        for feature, at in zip(described, starts, strict=False)
    }
