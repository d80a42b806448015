"""How often `cluster_drift` names planted drift: python -m benchmarks.drift_accuracy [GENERATOR] [--seeds N]"""

import argparse
from collections import Counter

import clusterql
from tests.drift_histories import GENERATORS, KINDS, SETTINGS


def verdict(found: list[str], expected: list[str], kind: str) -> str:
    """A history is named rightly only if every episode is, with none missing and none to spare."""
    if found == expected:
        return kind
    return "none" if not found else found[0] if len(found) == 1 and found[0] != kind else "other"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generator", nargs="?", choices=GENERATORS, default="blobs")
    parser.add_argument("--seeds", type=int, default=20, help="histories of each kind in each setting")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--misses", action="store_true", help="print each history that was named wrongly")
    options = parser.parse_args()
    table: Counter[tuple[str, str]] = Counter()
    right: Counter[tuple[str, bool]] = Counter()
    with clusterql.connect() as con:
        for seed in range(options.first, options.first + options.seeds):
            for setting in options.settings:
                for kind in KINDS:
                    planted = GENERATORS[options.generator](seed, kind, setting)
                    found = planted.found(con)
                    named = verdict([row[2] for row in found], planted.expected, kind)
                    table[kind, named] += 1
                    right[setting, kind != "none"] += named == kind
                    if options.misses and named != kind:
                        print(seed, setting, kind, *(f"{name}={value}" for name, value in planted.about.items()), found)
    columns = (*KINDS, "other")
    print(f"{'planted / named':<16}" + "".join(f"{name:>12}" for name in columns))
    for kind in KINDS:
        print(f"{kind:<16}" + "".join(f"{table[kind, name]:>12}" for name in columns))
    for name, chosen in [*((setting, [setting]) for setting in options.settings), ("all", options.settings)]:
        each = options.seeds * len(chosen)
        named_rightly = sum(right[setting, True] for setting in chosen) / (each * (len(KINDS) - 1))
        alarms = 1 - sum(right[setting, False] for setting in chosen) / each
        print(f"{name:<8} right kind {named_rightly:6.1%}   false alarms {alarms:5.1%}")


if __name__ == "__main__":
    main()
