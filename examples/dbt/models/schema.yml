models:
  - name: teams
    description: Who works with whom, with a version for each day.
    data_tests:
      - clusterql_few_moves:
          arguments:
            max_share: 0.2
  - name: team_changes
    description: Which teams survived, split or merged. It is not rebuilt while the test on teams fails.
