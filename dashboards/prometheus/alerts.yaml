# Each alert has a section of the same name in docs/runbook.md. The scrape job must be named stockade.
groups:
  - name: stockade
    rules:
      # A time, not increase(): the run may have come before the supervisor's first scrape.
      - alert: StockadeUnsandboxedRun
        expr: time() - max_over_time(stockade_last_unsandboxed_run_timestamp_seconds[1h]) < 3600
        labels: {severity: critical}
        annotations:
          summary: A command ran on the bare host in the last hour.
          runbook: docs/runbook.md#stockadeunsandboxedrun

      - alert: StockadeSupervisorDown
        expr: up{job="stockade"} == 0 or absent(up{job="stockade"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The supervisor's metrics cannot be scraped.
          runbook: docs/runbook.md#stockadesupervisordown

      - alert: StockadeEngineDown
        expr: stockade_engine_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Docker, or the cluster, does not answer the supervisor.
          runbook: docs/runbook.md#stockadeenginedown

      - alert: StockadeJournalFailing
        expr: stockade_journal_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The journal cannot be written, so commands are refused.
          runbook: docs/runbook.md#stockadejournalfailing

      - alert: StockadeReconcilerStalled
        expr: time() - stockade_last_reconcile_timestamp_seconds > stockade_reconcile_interval_seconds + 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Sandboxes are not being checked for drift.
          runbook: docs/runbook.md#stockadereconcilerstalled

      - alert: StockadeSandboxOverdue
        expr: >-
          time() - stockade_sandbox_expiry_timestamp_seconds > 30
          and ignoring (state) stockade_sandbox_state{state=~"running|paused"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sandbox }} counts as running after its deadline."
          runbook: docs/runbook.md#stockadesandboxoverdue

      - alert: StockadeSandboxQuarantined
        expr: stockade_sandbox_state{state="quarantined"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sandbox }} is quarantined."
          runbook: docs/runbook.md#stockadesandboxquarantined

      - alert: StockadeBlockSurge
        expr: sum without (reason) (increase(stockade_blocks_total[5m])) > 50
        labels: {severity: warning}
        annotations:
          summary: "More than 50 {{ $labels.source }} blocks in five minutes."
          runbook: docs/runbook.md#stockadeblocksurge

      - alert: StockadeTimeoutSurge
        expr: increase(stockade_timeouts_total[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: More than 10 commands timed out in ten minutes.
          runbook: docs/runbook.md#stockadetimeoutsurge

      - alert: StockadeSandboxDiskNearlyFull
        expr: stockade_sandbox_disk_bytes / stockade_sandbox_disk_limit_bytes > 0.9
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sandbox }} has used over 90% of its disk quota."
          runbook: docs/runbook.md#stockadesandboxdisknearlyfull

      - alert: StockadeHostDiskNearlyFull
        expr: stockade_disk_free_bytes / stockade_disk_size_bytes < 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The disk of the {{ $labels.disk }} is over 90% full."
          runbook: docs/runbook.md#stockadehostdisknearlyfull

      - alert: StockadeApprovalWaiting
        expr: stockade_approval_wait_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: A command has waited over five minutes for approval.
          runbook: docs/runbook.md#stockadeapprovalwaiting
