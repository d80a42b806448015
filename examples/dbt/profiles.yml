office:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: office.duckdb
      threads: 4
      plugins:
        - module: clusterql.service.dbt
