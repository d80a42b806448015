"""`clusterql demo`."""

from clusterql.service import demo
from clusterql.service.commands import Commands


def declare(commands: Commands) -> None:
    tour = commands.add_parser("demo", help="cluster real data, change it, and see what moved")
    tour.set_defaults(run=lambda _: demo.run())
