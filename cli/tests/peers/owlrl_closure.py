"""Reads N-Triples, and prints each triple of three IRIs that owlrl infers from them by OWL 2 RL."""

import importlib
import sys

# By name, so that the type checker needs neither.
rdflib = importlib.import_module("rdflib")
owlrl = importlib.import_module("owlrl")

graph = rdflib.Graph().parse(data=sys.stdin.read(), format="nt")
owlrl.DeductiveClosure(owlrl.OWLRL_Semantics).expand(graph)
for triple in graph:
    if all(isinstance(term, rdflib.URIRef) for term in triple):
        print(*triple)
