# Run by: promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: MillraceDown
    interval: 1m
    input_series:
      - series: 'up{job="millrace", instance="a"}'
        values: '1 0x10'
      - series: 'up{job="other", instance="b"}'
        values: '0x11'
    alert_rule_test:
      - { eval_time: 4m, alertname: MillraceDown }
      - eval_time: 7m
        alertname: MillraceDown
        exp_alerts:
          - exp_labels: { severity: critical, job: millrace, instance: a }
            exp_annotations:
              summary: 'Millrace at a has not answered for 5 minutes.'

  - name: MillraceStoreDown
    interval: 1m
    input_series:
      - series: 'millrace_store_up{instance="a"}'
        values: '1 0x10'
    alert_rule_test:
      - { eval_time: 4m, alertname: MillraceStoreDown }
      - eval_time: 7m
        alertname: MillraceStoreDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: "Millrace at a can't reach its store, so nothing commits."

  - name: MillraceModuleBroken
    interval: 1m
    input_series:
      - series: 'millrace_broken_modules{instance="a"}'
        values: '0 0 2'
    alert_rule_test:
      - { eval_time: 1m, alertname: MillraceModuleBroken }
      - eval_time: 2m
        alertname: MillraceModuleBroken
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: 'Millrace at a could not load some flow modules. The dashboard says why.'

  - name: MillraceJobFailed
    interval: 1m
    input_series:
      - series: 'millrace_job_failed{job_name="pay", instance="a"}'
        values: '0 1x9 0x5'
      - series: 'millrace_job_failed{job_name="pay", instance="b"}'
        values: '0 1x9 0x5'
      - series: 'millrace_job_failed{job_name="restarted"}'
        values: '0 1 0x14'
    alert_rule_test:
      - { eval_time: 4m, alertname: MillraceJobFailed }
      - { eval_time: 12m, alertname: MillraceJobFailed }
      - eval_time: 7m
        alertname: MillraceJobFailed
        exp_alerts:
          - exp_labels: { severity: critical, job_name: pay }
            exp_annotations:
              summary: 'The latest execution of pay has failed.'

  - name: MillraceJobKeepsFailing
    interval: 1m
    input_series:
      - series: 'millrace_executions_total{job_name="pay", status="failed"}'
        values: '0x30 1+1x5'
      - series: 'millrace_executions_total{job_name="once", status="failed"}'
        values: '0x30 1x5'
    alert_rule_test:
      - { eval_time: 31m, alertname: MillraceJobKeepsFailing }
      - eval_time: 35m
        alertname: MillraceJobKeepsFailing
        exp_alerts:
          - exp_labels: { severity: critical, job_name: pay }
            exp_annotations:
              summary: 'pay has failed at least 3 times in 30 minutes.'

  - name: MillraceFlowUnhealthy
    interval: 1m
    input_series:
      - series: 'millrace_flows_waiting{job_name="geo", reason="unhealthy"}'
        values: '1 1 stale 1 1 1 stale'
      - series: 'millrace_flows_waiting{job_name="idle", reason="source"}'
        values: '1x10'
    alert_rule_test:
      - { eval_time: 2m, alertname: MillraceFlowUnhealthy }
      - { eval_time: 10m, alertname: MillraceFlowUnhealthy }
      - eval_time: 4m
        alertname: MillraceFlowUnhealthy
        exp_alerts:
          - exp_labels: { severity: critical, job_name: geo }
            exp_annotations:
              summary: 'geo has paused, because too many messages in a row have failed.'

  - name: MillraceOutage
    interval: 1m
    input_series:
      - series: 'millrace_flows_waiting{job_name="geo", reason="outage"}'
        values: '1x5 stale 1x6'
      - series: 'millrace_flows_waiting{job_name="brief", reason="outage"}'
        values: '1x2 stale'
    alert_rule_test:
      - { eval_time: 9m, alertname: MillraceOutage }
      - eval_time: 11m
        alertname: MillraceOutage
        exp_alerts:
          - exp_labels: { severity: warning, job_name: geo }
            exp_annotations:
              summary: 'geo has been waiting out an outage for about 10 minutes.'

  - name: MillraceNewDeadLetters
    interval: 1m
    input_series:
      - series: 'millrace_dead_letters_total{job_name="geo"}'
        values: '0x20 2x40'
    alert_rule_test:
      - { eval_time: 19m, alertname: MillraceNewDeadLetters }
      - { eval_time: 50m, alertname: MillraceNewDeadLetters }
      - eval_time: 25m
        alertname: MillraceNewDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, job_name: geo }
            exp_annotations:
              summary: 'geo has made dead letters in the last 15 minutes.'

  - name: MillraceNewDeadLetters, made before the first scrape
    interval: 1m
    input_series:
      - series: 'millrace_dead_letters_total{job_name="nightly"}'
        values: '_x20 3x40'
    alert_rule_test:
      - { eval_time: 19m, alertname: MillraceNewDeadLetters }
      - { eval_time: 50m, alertname: MillraceNewDeadLetters }
      - eval_time: 25m
        alertname: MillraceNewDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, job_name: nightly }
            exp_annotations:
              summary: 'nightly has made dead letters in the last 15 minutes.'

  - name: MillraceDeadLettersUnresolved
    interval: 1m
    input_series:
      - series: 'millrace_dead_letters_unresolved{job_name="geo"}'
        values: '2x1500'
    alert_rule_test:
      - { eval_time: 23h, alertname: MillraceDeadLettersUnresolved }
      - eval_time: 24h10m
        alertname: MillraceDeadLettersUnresolved
        exp_alerts:
          - exp_labels: { severity: info, job_name: geo }
            exp_annotations:
              summary: 'geo has had dead letters for a day. Replay or discard them.'

  - name: MillraceQueueStale
    interval: 1m
    input_series:
      - series: 'millrace_queue_oldest_age_seconds{job_name="geo", queue="addresses"}'
        values: '0+60x80'
    alert_rule_test:
      - { eval_time: 60m, alertname: MillraceQueueStale }
      - eval_time: 70m
        alertname: MillraceQueueStale
        exp_alerts:
          - exp_labels: { severity: warning, job_name: geo, queue: addresses }
            exp_annotations:
              summary: 'A message has waited for over an hour in the queue addresses of geo.'

  - name: MillraceCallsRefused
    interval: 1m
    input_series:
      - series: 'millrace_limiter_permits_total{job_name="geo", limiter="maps"}'
        values: '0+100x30'
      - series: 'millrace_limiter_refusals_total{job_name="geo", limiter="maps"}'
        values: '0+10x30'
      - series: 'millrace_limiter_permits_total{job_name="geo", limiter="fine"}'
        values: '0+100x30'
      - series: 'millrace_limiter_refusals_total{job_name="geo", limiter="fine"}'
        values: '0+1x30'
    alert_rule_test:
      - { eval_time: 5m, alertname: MillraceCallsRefused }
      - eval_time: 20m
        alertname: MillraceCallsRefused
        exp_alerts:
          - exp_labels: { severity: warning, job_name: geo, limiter: maps }
            exp_annotations:
              summary: 'maps refuses over 5% of the calls of geo. Declare a lower rate.'
