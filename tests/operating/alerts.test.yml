# Each check lists all the alerts that fire at its time.
rule_files: [../../examples/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a worker goes down, then all vanish
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1 0x5 1 1 stale}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="PayonceDown"}', value: 1}
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PayonceDown"}', value: 1}
  - name: a short stall passes, a long one alerts
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_stalled{job="payonce",instance="a"}', values: 1 0 1x9}
      - {series: 'payonce_breaker_open{job="payonce",instance="a"}', values: 0x11}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="PayonceStalled"}', value: 1}
  - name: an open breaker alerts once
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_stalled{job="payonce",instance="a"}', values: 1x9}
      - {series: 'payonce_breaker_open{job="payonce",instance="a"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PayonceBreakerOpen"}', value: 1}
  - name: a stuck account alerts, unless the whole worker has stalled
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_stuck_accounts{job="payonce",instance="a"}', values: 0 1x12}
      - {series: 'payonce_stalled{job="payonce",instance="a"}', values: 0x4 1x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PayonceAccountStuck"}', value: 1}
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="PayonceStalled"}', value: 1}
  - name: two workers see the same keys in doubt
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_open_keys{job="payonce",instance="a",status="unknown"}', values: 3x6 0x9}
      - {series: 'payonce_open_keys{job="payonce",status="unknown",instance="b"}', values: 3x6 0x9}
      - {series: 'payonce_open_keys{job="payonce",instance="a",status="pending"}', values: 9x16}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PayonceKeysInDoubt"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples: []
  - name: a key grows old
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_oldest_open_key_seconds{job="payonce",instance="a"}', values: 0+60x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: []
      - expr: *firing
        eval_time: 67m
        exp_samples:
          - {labels: '{alertname="PayonceOldOpenKey"}', value: 1}
  - name: a pause is forgotten, and one partition falls behind
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_paused{job="payonce",instance="a"}', values: 1x20}
      - {series: 'payonce_lag_records{job="payonce",instance="a",partition="0"}', values: 5000x20}
      - {series: 'payonce_lag_records{job="payonce",instance="a",partition="1"}', values: 50x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="PayonceLagging"}', value: 1}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="PayonceLagging"}', value: 1}
          - {labels: '{alertname="PayoncePaused"}', value: 1}
  - name: Redis is rebuilt
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_rebuilds_total{job="payonce",instance="a"}', values: 1x4 2x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PayonceRebuilding"}', value: 1}
      - expr: *firing
        eval_time: 25m
        exp_samples: []
  - name: a command is refused
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_replies_total{job="payonce",instance="a",status="declined"}', values: 0+5x40}
      - {series: 'payonce_replies_total{job="payonce",instance="a",status="conflict"}', values: 0x19 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="PayonceDeadLetters"}', value: 1}
      - expr: *firing
        eval_time: 39m
        exp_samples: []
  - name: an alarm comes before the first scrape, and another later
    interval: 1m
    input_series:
      - {series: 'up{job="payonce",instance="a"}', values: 1x90}
      - {series: 'payonce_alarms_total{job="payonce",instance="a",kind="contradiction"}', values: 1x69 2x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="PayonceContradiction"}', value: 1}
      - expr: *firing
        eval_time: 65m
        exp_samples: []
      - expr: *firing
        eval_time: 71m
        exp_samples:
          - {labels: '{alertname="PayonceContradiction"}', value: 1}
