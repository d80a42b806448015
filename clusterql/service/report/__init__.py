"""A page of charts about a result and its history, for `clusterql report` and `clusterql.plot`.

`opening` turns a source into subjects, `kinds` has each told by the module for its kind, and `page` writes the stories
as HTML. The charts are the Vega-Lite files in `charts/`.
"""
