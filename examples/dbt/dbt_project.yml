name: office
profile: office

flags:
  send_anonymous_usage_stats: false

vars:
  as_of: "2026-03-01"

models:
  office:
    +materialized: table
