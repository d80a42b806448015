{% call clusterql_history(as_of=var('as_of')) %}
    FROM leiden('{{ ref("messages") }}', previous := {{ clusterql_previous() }})
{% endcall %}
