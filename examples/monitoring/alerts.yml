# docs/runbook.md has a heading for each alert. Scrape the workers under the job name `payonce`.
groups:
  - name: payonce
    rules:
      - alert: PayonceDown
        expr: up{job="payonce"} == 0 or absent(up{job="payonce"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A worker does not answer."}
      - alert: PayonceStalled
        expr: payonce_stalled == 1 unless payonce_breaker_open == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A worker cannot go on. Its /readyz says why."}
      - alert: PayonceKeysInDoubt
        expr: max by (job) (payonce_open_keys{status="unknown"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Payments have no known outcome."}
      - alert: PayonceOldOpenKey
        expr: max by (job) (payonce_oldest_open_key_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A key has been open for over an hour."}
      - alert: PayonceBreakerOpen
        expr: max by (job) (payonce_breaker_open) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Calls to the gateway keep failing."}
      - alert: PayonceAccountStuck
        expr: max by (job) (payonce_stuck_accounts unless payonce_stalled == 1) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "An account's commands do not get through. `payonce doctor` names it."}
      - alert: PayonceLagging
        expr: max by (job, partition) (payonce_lag_records) > 1000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Commands wait in Kafka."}
      - alert: PayoncePaused
        expr: max by (job) (payonce_paused) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Payments are still paused."}
      - alert: PayonceRebuilding
        expr: sum by (job) (increase(payonce_rebuilds_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Redis was rebuilt from the journal."}
      # Here and below, the second line catches what a worker counted before its first scrape.
      - alert: PayonceDeadLetters
        expr: |
          increase(payonce_replies_total{status=~"invalid|conflict"}[15m]) > 0
          or (payonce_replies_total{status=~"invalid|conflict"} > 0 unless payonce_replies_total{status=~"invalid|conflict"} offset 15m)
        labels: {severity: warning}
        annotations: {summary: "Commands were refused, and did not run."}
      - alert: PayonceContradiction
        expr: |
          increase(payonce_alarms_total[1h]) > 0
          or (payonce_alarms_total > 0 unless payonce_alarms_total offset 1h)
        labels: {severity: critical}
        annotations: {summary: "The gateway contradicts a reply or a command."}
