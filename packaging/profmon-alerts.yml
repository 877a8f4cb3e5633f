# Alert rules for the metrics of `profmon serve` and `profmon watch --listen`.
groups:
  - name: profmon
    rules:
      - alert: ProfmonLateTicks
        expr: increase(profmon_tick_late_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} in {{ $labels.process }} on {{ $labels.instance }} has missed its deadline."
      - alert: ProfmonSlowRequests
        # Long polls are slow every time, so this compares a request with its own median.
        expr: |
          histogram_quantile(0.99, sum by (le, instance, process, name) (rate(profmon_interval_duration_seconds_bucket[5m])))
            > 0.1
            > 10 * histogram_quantile(0.5, sum by (le, instance, process, name) (rate(profmon_interval_duration_seconds_bucket[5m])))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "One in a hundred of {{ $labels.name }} on {{ $labels.instance }} takes {{ $value | humanizeDuration }} or more."
      - alert: ProfmonProcessEnded
        expr: max by (instance, process) (profmon_up) == 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process }} on {{ $labels.instance }} has ended."
      - alert: ProfmonProcessStopped
        expr: profmon_stopped == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A signal, a debugger or a freezer has stopped {{ $labels.process }} on {{ $labels.instance }}."
      - alert: ProfmonMemoryGrows
        expr: |
          min_over_time(profmon_resident_bytes[30m]) > 1.1 * min_over_time(profmon_resident_bytes[30m] offset 1h)
          and min_over_time(profmon_resident_bytes[30m] offset 1h) > 1.1 * min_over_time(profmon_resident_bytes[30m] offset 2h)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process }} on {{ $labels.instance }} keeps growing. `profmon report {{ $labels.pid }} --held` says why."
      - alert: ProfmonIncident
        # The first incident of a kind is a new series, which has no increase.
        expr: increase(profmon_incidents_total[10m]) > 0 or (profmon_incidents_total unless profmon_incidents_total offset 10m)
        labels: { severity: warning }
        annotations:
          summary: "profmon on {{ $labels.instance }} has saved an incident of {{ $labels.process }}: {{ $labels.trigger }}."
      - alert: ProfmonLacksEvidence
        expr: min by (instance, kind) (profmon_evidence_available) == 0
        for: 10m
        labels: { severity: info }
        annotations:
          summary: "The system refuses profmon on {{ $labels.instance }} its {{ $labels.kind }} evidence, so trouble may go unseen."
