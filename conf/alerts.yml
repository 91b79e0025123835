# Prometheus alert rules for Tamis. Name this file under rule_files, and scrape metrics-port in a
# job called "tamis". docs/operations.md explains the metrics.
groups:
  - name: tamis
    rules:
      - alert: TamisDown
        expr: up{job="tamis"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: TamisNotReady
        expr: tamis_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers no checks: it is loading, or out of touch with its fleet."

      - alert: TamisMemoryNearlyFull
        expr: tamis_used_memory_bytes / (tamis_maxmemory_bytes > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxmemory."
          description: At the limit, new filters, growth and builds are refused with OOM.

      - alert: TamisFilterCannotGrow
        expr: increase(tamis_growth_refusals_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A filter on {{ $labels.instance }} was refused room to grow, so writes to it fail."
          description: A new layer may not fit although much of maxmemory is free. The log names the filter.

      - alert: TamisErrorReplies
        expr: increase(tamis_errors_total{code=~"OOM|WRONGTYPE|NOFILTER|NOPERM|UNCERTAIN"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has answered commands with {{ $labels.code }}."
          description: An application that ignores the error of an add later gets "no" for that item. tamis_command_failures_total and tamis_command_rejections_total name the commands.

      - alert: TamisJournalRefusingWrites
        expr: tamis_journal_refusing == 1 or increase(tamis_journal_refusals_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes, as its disk is full or failing."

      - alert: TamisSnapshotFailed
        expr: increase(tamis_snapshots_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not save a snapshot, so its journal keeps growing."

      - alert: TamisFleetLagging
        expr: tamis_fleet_lag_seconds > 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its fleet."
          description: A node that is behind does not answer "no". INFO fleet gives the cause.

      - alert: TamisFleetRefusingWrites
        expr: tamis_fleet_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes, as its fleet's engine is down, full or unfit."
          description: INFO fleet gives the cause as fleet_problem.

      # One failover makes a few writes uncertain, and that is over before this fires.
      - alert: TamisFleetWritesUncertain
        expr: increase(tamis_fleet_uncertain_writes_total[3m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Writes through {{ $labels.instance }} keep failing with UNCERTAIN."
          description: The engine or one of its replicas takes too long to answer.

      - alert: TamisFleetDiverged
        expr: increase(tamis_fleet_divergences_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The engine lost acknowledged writes that {{ $labels.instance }} had applied."
          description: The nodes put them back. Check the engine's persistence and its replicas.

      - alert: TamisFleetDataLost
        expr: tamis_fleet_data_lost > 0
        labels: {severity: critical}
        annotations:
          summary: "The fleet of {{ $labels.instance }} has lost writes that no node can put back."
          description: Load the filters again, or send FLEET.ACCEPTLOSS. Until then they do not answer "no".

      - alert: TamisFilterIncomplete
        expr: tamis_filter_complete == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} on {{ $labels.instance }} answers every check with maybe."
          description: It has not been loaded, or its database is out of reach. See last_error in FILTER.INFO.

      - alert: TamisFilterNotLoaded
        expr: time() - tamis_filter_last_load_timestamp_seconds{source!="preload"} > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} on {{ $labels.instance }} was last loaded {{ $value | humanizeDuration }} ago."
          description: A loaded filter lacks the rows that were written without an add since then.

      - alert: TamisBuildFailed
        expr: increase(tamis_builds_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An Xor load or rebuild failed on {{ $labels.instance }}."
          description: The old set still answers. XF.INFO gives the cause as last_error.

      - alert: TamisPreloadFailed
        expr: increase(tamis_preloads_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not load a changed preload file."
          description: The old filter still answers. The log gives the cause.

      - alert: TamisFilterNearlyFull
        expr: tamis_filters_nearly_full > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} fixed filters on {{ $labels.instance }} are at least 90% full."
          description: A full one refuses adds. The log names them.

      - alert: TamisFilterAboveErrorRate
        expr: tamis_filters_above_error_rate > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} filters on {{ $labels.instance }} err more than they should."
          description: Imported and overfull merged filters can. Load them afresh from their source.

      - alert: TamisCertificateExpiring
        expr: tamis_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than a week left."
          description: Replace the files, and send SIGHUP.
