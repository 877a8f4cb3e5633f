# `promtool test rules` runs this. Each process has one kind of trouble, and `calm` has none.
rule_files: [profmon-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'profmon_tick_late_total{process="calm"}', values: 3x180 }
      - { series: 'profmon_tick_late_total{process="late"}', values: 0+1x180 }
      - { series: 'profmon_interval_duration_seconds_bucket{process="calm", le="20"}', values: 0x180 }
      - { series: 'profmon_interval_duration_seconds_bucket{process="calm", le="30"}', values: 0+100x180 }
      - { series: 'profmon_interval_duration_seconds_bucket{process="calm", le="+Inf"}', values: 0+100x180 }
      - { series: 'profmon_interval_duration_seconds_bucket{process="slow", le="0.01"}', values: 0+95x180 }
      - { series: 'profmon_interval_duration_seconds_bucket{process="slow", le="1"}', values: 0+100x180 }
      - { series: 'profmon_interval_duration_seconds_bucket{process="slow", le="+Inf"}', values: 0+100x180 }
      - { series: 'profmon_up{process="calm", pid="1"}', values: 0x180 }
      - { series: 'profmon_up{process="calm", pid="2"}', values: 1x180 }
      - { series: 'profmon_up{process="ended"}', values: 0x180 }
      - { series: 'profmon_stopped{process="calm"}', values: 0x180 }
      - { series: 'profmon_stopped{process="stopped"}', values: 1x180 }
      - { series: 'profmon_resident_bytes{process="calm"}', values: 100x100 500x80 }
      - { series: 'profmon_resident_bytes{process="growing"}', values: 100+1x180 }
      - { series: 'profmon_incidents_total{process="calm"}', values: 1x180 }
      - { series: 'profmon_incidents_total{process="watched"}', values: _x175 1x5 }
      - { series: 'profmon_evidence_available{kind="perf"}', values: 1x180 }
      - { series: 'profmon_evidence_available{kind="bpf"}', values: 0x180 }
    promql_expr_test:
      - expr: count by (alertname, process, kind) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - { labels: '{alertname="ProfmonLateTicks", process="late"}', value: 1 }
          - { labels: '{alertname="ProfmonSlowRequests", process="slow"}', value: 1 }
          - { labels: '{alertname="ProfmonProcessEnded", process="ended"}', value: 1 }
          - { labels: '{alertname="ProfmonProcessStopped", process="stopped"}', value: 1 }
          - { labels: '{alertname="ProfmonMemoryGrows", process="growing"}', value: 1 }
          - { labels: '{alertname="ProfmonIncident", process="watched"}', value: 1 }
          - { labels: '{alertname="ProfmonLacksEvidence", kind="bpf"}', value: 1 }
