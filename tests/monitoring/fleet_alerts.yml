# For `promtool test rules`. Each series has a sample a minute, and each test lists all that fires.
rule_files: [../../conf/alerts.yml]

tests:
  - name: a failover that loses nothing raises no alert
    interval: 1m
    input_series:
      - {series: tamis_fleet_writable, values: 1 1 0 1x20}
      - {series: tamis_fleet_uncertain_writes_total, values: 0 0 3x21}
      - {series: tamis_fleet_divergences_total, values: 0x23}
      - {series: tamis_fleet_data_lost, values: 0x23}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: writes are refused, and then taken again
    interval: 1m
    input_series:
      - {series: tamis_fleet_writable, values: 1 0 0 1}
    promql_expr_test:
      - expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TamisFleetRefusingWrites", severity="critical"}', value: 1}]
      - {expr: *firing, eval_time: 3m, exp_samples: []}

  - name: writes go on being uncertain
    interval: 1m
    input_series:
      - {series: tamis_fleet_uncertain_writes_total, values: 0+12x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="TamisFleetWritesUncertain", severity="critical"}', value: 1}]

  - name: the nodes repair a loss
    interval: 1m
    input_series:
      - {series: tamis_fleet_divergences_total, values: 0 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TamisFleetDiverged", severity="warning"}', value: 1}]
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: a loss that no node can repair is reported until it is accepted
    interval: 1m
    input_series:
      - {series: tamis_fleet_data_lost, values: 0 1x59 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="TamisFleetDataLost", severity="critical"}', value: 1}]
      - {expr: *firing, eval_time: 61m, exp_samples: []}
