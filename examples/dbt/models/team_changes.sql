SELECT * FROM cluster_lineage('{{ ref("teams") }}')
