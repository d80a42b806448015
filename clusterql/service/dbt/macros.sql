{# clusterql's macros for dbt. `python -m clusterql.service.dbt` writes this file, and overwrites any edit. #}


{# Makes its model a versioned table, to which each run adds the result of the query in the call block.
   The arguments are those of next_version, by name. #}
{% macro clusterql_history() -%}
  {#- A history cannot be computed again, so --full-refresh spares it. The index keeps two writers from one number. -#}
  {{- config(
    materialized='incremental',
    incremental_strategy='append',
    full_refresh=false,
    post_hook='CREATE UNIQUE INDEX IF NOT EXISTS "{{ this.identifier }}_version_lock" ON {{ this }} (version_lock)',
  ) -}}
  {%- set stored = is_incremental() -%}
  {%- if stored and flags.FULL_REFRESH -%}
    {%- do log(this ~ ' keeps its versions under --full-refresh. To start anew, drop the table.', info=true) -%}
  {%- endif -%}
  SELECT * FROM {{ 'next_version(' ~ clusterql_literal(this) ~ ', ' if stored else 'first_version(' }}
  {{- clusterql_literal(caller() | trim) }}
  {#- A first version is matched against nothing, so it takes no rules of matching. -#}
  {%- for name, value in kwargs.items() if stored or name not in ('threshold', 'split_threshold', 'memory') -%}
    , {{ adapter.quote(name) }} := {{ clusterql_literal(value) }}
  {%- endfor -%}
  )
{%- endmacro %}


{# For `previous :=`: the model's own history, or NULL on its first run. #}
{% macro clusterql_previous() -%}
  {{ clusterql_literal(this if is_incremental() else none) }}
{%- endmacro %}


{# Fails if over `max_share` of the members that are in both of the last two versions changed cluster. #}
{% test clusterql_few_moves(model, max_share=0.2) %}
  SELECT version, moved, members, moved / members AS share
  FROM (
    SELECT version, moved, items - added AS members
    FROM (SELECT max(version) AS version, count(*) AS items FROM cluster_labels({{ clusterql_literal(model) }})),
         (SELECT count(*) FILTER (change = 'moved') AS moved, count(*) FILTER (change = 'added') AS added
          FROM cluster_diff({{ clusterql_literal(model) }}))
  )
  WHERE moved > {{ max_share }} * members
{% endtest %}


{# A value as SQL. Relations and dates become text. #}
{% macro clusterql_literal(value) -%}
  {%- if value is none -%}
    NULL
  {%- elif value is number -%}
    {{ value }}
  {%- elif value is sequence and value is not string and value is not mapping -%}
    [{% for item in value %}{{ clusterql_literal(item) }}{{ ', ' if not loop.last }}{% endfor %}]
  {%- else -%}
    '{{ value | string | replace("'", "''") }}'
  {%- endif -%}
{%- endmacro %}
