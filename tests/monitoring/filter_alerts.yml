# For `promtool test rules`. Time starts at 0, and each test lists all that fires.
rule_files: [../../conf/alerts.yml]

tests:
  - name: a reload after a restart raises no alert
    interval: 1m
    input_series:
      - {series: 'tamis_filter_complete{filter="users",source="follow"}', values: 1 0 0 0 1x20}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: a filter stays incomplete, and is then loaded
    interval: 1m
    input_series:
      - {series: 'tamis_filter_complete{filter="users",source="loaded"}', values: 0x15 1x5}
    promql_expr_test:
      - expr: &firing count by (alertname, filter) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TamisFilterIncomplete", filter="users"}', value: 1}]
      - {expr: *firing, eval_time: 17m, exp_samples: []}

  - name: the nightly load stops, while a file that never changes is no cause for alarm
    interval: 4m
    input_series:
      - series: tamis_filter_last_load_timestamp_seconds{filter="users",source="loaded"}
        values: 1x800
      - series: tamis_filter_last_load_timestamp_seconds{filter="list",source="preload"}
        values: 1x800
    promql_expr_test:
      - {expr: *firing, eval_time: 47h, exp_samples: []}
      - expr: *firing
        eval_time: 49h
        exp_samples: [{labels: '{alertname="TamisFilterNotLoaded", filter="users"}', value: 1}]
