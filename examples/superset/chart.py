"""Does through Superset's REST API what an analyst would click: add the database, a dataset and a chart.

Run it by run.sh, in an environment that has the server extra. Everything listens on 127.0.0.1.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import clusterql

# Superset's legend would call the number 0 <NULL>.
CLUSTERING = "SELECT *, 'segment ' || cluster AS segment FROM kmeans('customers', 3, columns := ['age', 'spend'])"
METRICS = {
    name: {"expressionType": "SQL", "sqlExpression": sql, "label": name}
    for name, sql in {"Age": "avg(age)", "Spend": "avg(spend)", "Distance": "avg(cluster_distance)"}.items()
}


class Superset:
    def __init__(self, address, password):
        self.address = address
        self._headers = {}
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        login = {"username": "admin", "password": password, "provider": "db"}
        self._headers["Authorization"] = "Bearer " + self.ask("security/login", login)["access_token"]
        self._headers["X-CSRFToken"] = self.ask("security/csrf_token/")["result"]

    def ask(self, path, body=None):
        headers = self._headers | ({"Content-Type": "application/json"} if body else {})
        request = urllib.request.Request(f"{self.address}/api/v1/{path}", body and json.dumps(body).encode(), headers)
        try:
            with self._opener.open(request) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            sys.exit(f"{path}: {error.code} {error.read().decode()}")


def start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    return process


def start_clusterql(stack, work):
    """Returns the address that Superset is to use."""
    file, password = work / "shop.duckdb", secrets.token_hex(16)
    file.unlink(missing_ok=True)
    with clusterql.connect(file) as con:
        con.execute((Path(__file__).parents[1] / "tables.sql").read_text())
        con.execute(f"CREATE VIEW segments AS {CLUSTERING}")
    command = [sys.executable, "-m", "clusterql", "serve", file, "--port", "0"]
    server = start(stack, command, env=os.environ | {"CLUSTERQL_PASSWORD": password}, stdout=subprocess.PIPE, text=True)
    return server.stdout.readline().split()[1].replace("@", f":{password}@") + "shop"


def start_superset(stack, work, password):
    program, log = work / "venv/bin/superset", stack.enter_context((work / "superset.log").open("w"))
    settings = {"SUPERSET_HOME": str(work), "SUPERSET_SECRET_KEY": secrets.token_hex(32), "FLASK_APP": "superset"}
    options = {"env": os.environ | settings, "stdout": log, "stderr": log}
    admin = f"--username admin --firstname A --lastname A --email admin@example.com --password {password}"
    state, blank = work / "superset.db", work / "blank.db"
    if not blank.exists():  # setting up is slow, so each run starts from a copy
        state.unlink(missing_ok=True)
        for command in ("db upgrade", "init"):
            subprocess.run([program, *command.split()], check=True, **options)
        shutil.copy(state, blank)
    shutil.copy(blank, state)
    subprocess.run([program, "fab", "create-admin", *admin.split()], check=True, **options)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = start(stack, [program, "run", "--host", "127.0.0.1", "--port", str(port), "--with-threads"], **options)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return Superset(f"http://127.0.0.1:{port}", password)
        time.sleep(0.5)
    sys.exit(f"Superset did not start: see {log.name}")


def chart(superset, address):
    """Returns the chart's id and its rows."""
    connection = {"database_name": "clusterql", "sqlalchemy_uri": address}
    print("Connection:", superset.ask("database/test_connection/", connection)["message"])
    database = superset.ask("database/", connection)["id"]
    print("Schemas:", superset.ask(f"database/{database}/schemas/")["result"])
    print("Tables:", [t["value"] for t in superset.ask(f"database/{database}/tables/?q=(schema_name:main)")["result"]])
    columns = superset.ask(f"database/{database}/table_metadata/?name=segments&schema=main")["columns"]
    print("Columns of the view:", {column["name"]: column["type"] for column in columns})
    lab = {"database_id": database, "schema": "main", "sql": "SELECT max(cluster) + 1 AS groups FROM leiden('edges')"}
    print("SQL Lab:", superset.ask("sqllab/execute/", lab)["data"])

    place = {"database": database, "schema": "main"}
    superset.ask("dataset/", place | {"table_name": "segments"})
    dataset = superset.ask("dataset/", place | {"table_name": "customer clusters", "sql": CLUSTERING})["id"]
    form = {"viz_type": "bubble_v2", "datasource": f"{dataset}__table", "entity": "id", "series": "segment"}
    form |= dict(zip(("x", "y", "size"), METRICS.values(), strict=True))
    form |= {"max_bubble_size": "10", "x_axis_label": "age", "y_axis_label": "spend"}
    query = {"columns": ["id", "segment"], "metrics": list(METRICS.values())}
    context = {"datasource": {"id": dataset, "type": "table"}, "queries": [query]}
    saved = {"slice_name": "Customer segments", "viz_type": "bubble_v2", "datasource_id": dataset}
    saved |= {"datasource_type": "table", "params": json.dumps(form), "query_context": json.dumps(context)}
    number = superset.ask("chart/", saved)["id"]
    return number, superset.ask(f"chart/{number}/data/")["result"][0]["data"]


def main(work, stay):
    password = secrets.token_hex(8)
    with ExitStack() as stack:
        address = start_clusterql(stack, work)
        superset = start_superset(stack, work, password)
        number, rows = chart(superset, address)
        print(f"The chart has {len(rows)} rows, such as", rows[0])
        with clusterql.connect(work / "shop.duckdb", read_only=True) as con:
            labels = dict(con.execute("SELECT id, segment FROM segments").fetchall())
        if {row["id"]: row["segment"] for row in rows} != labels:
            sys.exit("They differ from the clustering.")
        print("They match the clustering.")
        if stay:
            print(f"Open {superset.address}/explore/?slice_id={number} as admin, password {password}", flush=True)
            input("Press Enter to stop. ")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--stay" in sys.argv[2:])
