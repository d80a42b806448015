"""A module for each command. Its `declare` adds the command, and imports nothing heavy."""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
