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

  - name: a disk must stay full for a minute
    interval: 1m
    input_series:
      - { series: 'xrill_disk_full{instance="full"}', values: 1x6 }
      - { series: 'xrill_disk_full{instance="trimmed"}', values: 0 1 0 1 0 1 0 }
    alert_rule_test:
      - { alertname: XrillDiskFull, eval_time: 0m }
      - alertname: XrillDiskFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: full, severity: critical }
            exp_annotations: { summary: "full has no room on disk, and refuses new data. Trim its streams." }

  - name: a scrape during an election is no lack of a leader
    interval: 1m
    input_series:
      - { series: 'xrill_raft_has_leader{instance="cut"}', values: 1 0 0 0 }
      - { series: 'xrill_raft_has_leader{instance="electing"}', values: 1 0 1 0 }
    alert_rule_test:
      - alertname: XrillNoLeader
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: cut, severity: critical }
            exp_annotations: { summary: "cut has no leader, and serves no clients. Its /readyz says why." }

  - name: a member that is down raises one alert, and none for its lag
    interval: 1m
    input_series:
      - { series: 'xrill_raft_role{instance="a",role="leader"}', values: 1x15 }
      - { series: 'xrill_raft_role{instance="b",role="leader"}', values: 0x15 }
      - { series: 'xrill_raft_member_reachable{instance="a",member="a"}', values: 1x15 }
      - { series: 'xrill_raft_member_reachable{instance="a",member="b"}', values: 1x15 }
      - { series: 'xrill_raft_member_reachable{instance="a",member="c"}', values: 0x15 }
      - { series: 'xrill_raft_member_reachable{instance="b",member="c"}', values: 0x15 }
      - { series: 'xrill_raft_member_lag_entries{instance="a",member="a"}', values: 3x15 }
      - { series: 'xrill_raft_member_lag_entries{instance="a",member="b"}', values: 20000x15 }
      - { series: 'xrill_raft_member_lag_entries{instance="a",member="c"}', values: 90000x15 }
    alert_rule_test:
      - { alertname: XrillMemberDown, eval_time: 1m }
      - alertname: XrillMemberDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: a, member: c, severity: warning }
            exp_annotations: { summary: "c does not answer its leader, a." }
      - { alertname: XrillMemberBehind, eval_time: 5m }
      - alertname: XrillMemberBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: a, member: b, severity: warning }
            exp_annotations: { summary: b is 20000 log entries behind a. }

  - name: settings may differ for the length of a rolling change
    interval: 1m
    input_series:
      - { series: 'xrill_raft_role{instance="a",role="leader"}', values: 1x20 }
      - { series: 'xrill_raft_role{instance="c",role="leader"}', values: 0x20 }
      - { series: 'xrill_raft_member_settings_differ{instance="a",member="b"}', values: 1x5 0x14 }
      - { series: 'xrill_raft_member_settings_differ{instance="a",member="c"}', values: 1x20 }
      - { series: 'xrill_raft_member_settings_differ{instance="c",member="a"}', values: 1x20 }
    alert_rule_test:
      - { alertname: XrillSettingsDiffer, eval_time: 5m }
      - alertname: XrillSettingsDiffer
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: a, member: c, severity: warning }
            exp_annotations: { summary: c has other rules or users than a. A failover would change them. }

  - name: a rolling upgrade is not frequent elections
    interval: 5m
    input_series:
      - { series: 'xrill_raft_leader_changes_total{instance="flapping"}', values: 1+2x6 }
      - { series: 'xrill_raft_leader_changes_total{instance="upgraded"}', values: 7 7 8 1 2 2 2 }
    alert_rule_test:
      - alertname: XrillFrequentElections
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: flapping, severity: warning }
            exp_annotations: { summary: "flapping keeps seeing new leaders. Check the network, and raft-election-timeout." }
