import gc
import sys

from clusterql.service.cli import main


def run() -> int:
    """As a process of its own, of which collecting garbage took a third while Numba loaded and at the exit."""
    gc.set_threshold(100_000)
    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    sys.exit(run())
