# Example Prometheus alert rules for xrill's /metrics. Fit the thresholds to your traffic.
groups:
  - name: xrill-server
    rules:
      - alert: XrillDown
        expr: up{job="xrill"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: XrillLogFailing
        expr: xrill_log_failing == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its log, and refuses writes. Check the disk."

      # A damaged frame counts once, so this stays on until the server is repaired and restarted.
      - alert: XrillUnreadableFrames
        expr: xrill_history_unreadable_frames_total > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} could not read {{ $value }} frames of entries. Its log names the file."

      - alert: XrillSnapshotsFailing
        expr: xrill_snapshot_failures > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot take a snapshot, so its log keeps growing."

      - alert: XrillSlowFsync
        expr: histogram_quantile(0.99, rate(xrill_fsync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Syncs on {{ $labels.instance }} take {{ $value | humanizeDuration }}."

      - alert: XrillMemoryNearCap
        expr: xrill_memory_used_bytes / (xrill_memory_max_bytes > 0) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxmemory."

      - alert: XrillDiskFull
        expr: xrill_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no room on disk, and refuses new data. Trim its streams."

      - alert: XrillDiskNearBound
        expr: xrill_disk_used_bytes / (xrill_disk_used_bytes + xrill_disk_headroom_bytes) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its room on disk."

      - alert: XrillClientsNearCap
        expr: xrill_connected_clients / xrill_max_clients > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxclients."

      - alert: XrillSeriesDropped
        expr: xrill_metrics_series_dropped > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} leaves out {{ $value }} series. Raise metrics-max-series."

  - name: xrill-replication
    rules:
      - alert: XrillNoLeader
        expr: xrill_raft_has_leader == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no leader, and serves no clients. Its /readyz says why."

      # Every node reports each member, so these take the leader's word.
      - alert: XrillMemberDown
        expr: xrill_raft_member_reachable == 0 and on (job, instance) xrill_raft_role{role="leader"} == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.member }} does not answer its leader, {{ $labels.instance }}."

      - alert: XrillMemberBehind
        expr: xrill_raft_member_lag_entries > 10000 and xrill_raft_member_reachable == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.member }} is {{ $value }} log entries behind {{ $labels.instance }}."

      - alert: XrillSettingsDiffer
        expr: xrill_raft_member_settings_differ == 1 and on (job, instance) xrill_raft_role{role="leader"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.member }} has other rules or users than {{ $labels.instance }}. A failover would change them."

      - alert: XrillFrequentElections
        expr: increase(xrill_raft_leader_changes_total[30m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps seeing new leaders. Check the network, and raft-election-timeout."

  - name: xrill-groups
    rules:
      - alert: XrillGroupBehind
        expr: xrill_group_oldest_unread_age_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} is {{ $value | humanizeDuration }} behind on {{ $labels.stream }}."

      - alert: XrillEntryStuck
        expr: xrill_group_oldest_pending_age_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} has not finished an entry of {{ $labels.stream }} that is {{ $value | humanizeDuration }} old."

      - alert: XrillGroupHasNoConsumers
        expr: xrill_group_lag > 0 and xrill_group_consumers == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Nobody in {{ $labels.group }} reads {{ $labels.stream }}."

      - alert: XrillDeadLetters
        expr: increase(xrill_group_dead_letters_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} gave up on entries of {{ $labels.stream }}."
