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

  - name: an unreadable frame raises an alert at once, which lasts until a restart
    interval: 1m
    input_series:
      - { series: 'xrill_history_unreadable_frames_total{instance="damaged"}', values: 0x4 2x60 0x5 }
      - { series: 'xrill_history_unreadable_frames_total{instance="sound"}', values: 0x71 }
    alert_rule_test:
      - { alertname: XrillUnreadableFrames, eval_time: 4m }
      - alertname: XrillUnreadableFrames
        eval_time: 5m
        exp_alerts: &unreadable
          - exp_labels: { instance: damaged, severity: critical }
            exp_annotations: { summary: damaged could not read 2 frames of entries. Its log names the file. }
      - { alertname: XrillUnreadableFrames, eval_time: 65m, exp_alerts: *unreadable }
      - { alertname: XrillUnreadableFrames, eval_time: 70m }

  - name: a server with no data folder is never near the disk's bound
    interval: 1m
    input_series:
      - { series: 'xrill_disk_used_bytes{instance="tight"}', values: 95x10 }
      - { series: 'xrill_disk_headroom_bytes{instance="tight"}', values: 5x10 }
      - { series: 'xrill_disk_used_bytes{instance="roomy"}', values: 95x10 }
      - { series: 'xrill_disk_headroom_bytes{instance="roomy"}', values: 500x10 }
      - { series: 'xrill_disk_used_bytes{instance="memory"}', values: 0x10 }
      - { series: 'xrill_disk_headroom_bytes{instance="memory"}', values: 0x10 }
    alert_rule_test:
      - alertname: XrillDiskNearBound
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: tight, severity: warning }
            exp_annotations: { summary: tight uses 95% of its room on disk. }
