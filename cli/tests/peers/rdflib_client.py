"""Uses the endpoint at argv[1] through rdflib, with the token argv[2]."""

import importlib
import sys

# By name, so that the type checker does not need rdflib.
rdflib = importlib.import_module("rdflib")
stores = importlib.import_module("rdflib.plugins.stores.sparqlstore")

url, token = sys.argv[1:]
home = rdflib.Namespace("http://example.org/home#")
default = rdflib.graph.DATASET_DEFAULT_GRAPH_ID

for method in ["GET", "POST", "POST_FORM"]:
    for results in ["xml", "json"]:
        graph = rdflib.Graph(stores.SPARQLStore(url, method=method, returnFormat=results), identifier=default)
        assert set(graph.subjects(rdflib.RDF.type, home.Room)) == {home.bath}, (method, results)
        assert graph.value(home.bath, home.most).toPython() == 80
        assert graph.query("ASK { ?room a <http://example.org/home#Room> }").askAnswer

store = stores.SPARQLUpdateStore(url, url, headers={"Authorization": f"Bearer {token}"})
graph = rdflib.Graph(store, identifier=default)
graph.add((home.shower, rdflib.RDF.type, home.Bathroom))
assert set(graph.subjects(rdflib.RDF.type, home.Room)) == {home.bath, home.shower}

everything = url + "?query=CONSTRUCT%20WHERE%20%7B%3Fs%20%3Fp%20%3Fo%7D"
for syntax in ["turtle", "xml", "nt", "json-ld"]:
    assert (home.shower, rdflib.RDF.type, home.Room) in rdflib.Graph().parse(everything, format=syntax), syntax
