"""Loads N-Triples into rdflib, and prints a line for each query: the values of its variable `n`."""

import importlib
import sys


def main() -> None:
    graph = importlib.import_module("rdflib").Graph().parse(sys.argv[1], format="nt")
    for query in sys.argv[2:]:
        print(*(row["n"] for row in graph.query(query)))


if __name__ == "__main__":
    main()
