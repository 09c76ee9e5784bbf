# promtool's unit tests for the example alert rules.
rule_files: [../config/alerts.yml]
tests:
  - name: a server with no cap on memory is never near it
    interval: 1m
    input_series:
      - { series: 'xrill_memory_used_bytes{instance="capped"}', values: 95x10 }
      - { series: 'xrill_memory_max_bytes{instance="capped"}', values: 100x10 }
      - { series: 'xrill_memory_used_bytes{instance="free"}', values: 95x10 }
      - { series: 'xrill_memory_max_bytes{instance="free"}', values: 0x10 }
    alert_rule_test:
      - alertname: XrillMemoryNearCap
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: capped, severity: warning }
            exp_annotations: { summary: capped uses 95% of maxmemory. }

  - name: only new dead letters raise an alert
    interval: 1m
    input_series:
      - { series: 'xrill_group_dead_letters_total{stream="jobs",group="old"}', values: 7x10 }
      - { series: 'xrill_group_dead_letters_total{stream="jobs",group="new"}', values: 0x5 1x4 }
    alert_rule_test:
      - alertname: XrillDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: { stream: jobs, group: new, severity: warning }
            exp_annotations: { summary: new gave up on entries of jobs. }
