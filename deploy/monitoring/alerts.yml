# Prometheus alert rules for Millrace. They assume that the scrape job is named `millrace`.
groups:
  - name: millrace
    rules:
      - alert: MillraceDown
        expr: up{job="millrace"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Millrace at {{ $labels.instance }} has not answered for 5 minutes.

      - alert: MillraceStoreDown
        expr: millrace_store_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Millrace at {{ $labels.instance }} can't reach its store, so nothing commits.

      - alert: MillraceModuleBroken
        expr: millrace_broken_modules > 0
        labels: { severity: warning }
        annotations:
          summary: Millrace at {{ $labels.instance }} could not load some flow modules. The dashboard says why.

      - alert: MillraceJobFailed
        expr: max by (job_name) (millrace_job_failed) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The latest execution of {{ $labels.job_name }} has failed.

      # A job that is started again after each failure is never failed for long.
      - alert: MillraceJobKeepsFailing
        expr: sum by (job_name) (increase(millrace_executions_total{status="failed"}[30m])) >= 3
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job_name }} has failed at least 3 times in 30 minutes.'

      # Between two waits a flow tries again, and may be seen waiting for something else.
      - alert: MillraceFlowUnhealthy
        expr: max by (job_name) (max_over_time(millrace_flows_waiting{reason="unhealthy"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job_name }} has paused, because too many messages in a row have failed.'

      - alert: MillraceOutage
        expr: max by (job_name) (max_over_time(millrace_flows_waiting{reason="outage"}[2m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job_name }} has been waiting out an outage for about 10 minutes.'

      # A counter that is new has no increase, so its first value counts as one.
      - alert: MillraceNewDeadLetters
        expr: |
          sum by (job_name) (
            (millrace_dead_letters_total unless last_over_time(millrace_dead_letters_total[1h] offset 15m))
            or increase(millrace_dead_letters_total[15m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job_name }} has made dead letters in the last 15 minutes.'

      - alert: MillraceDeadLettersUnresolved
        expr: max by (job_name) (millrace_dead_letters_unresolved) > 0
        for: 1d
        labels: { severity: info }
        annotations:
          summary: '{{ $labels.job_name }} has had dead letters for a day. Replay or discard them.'

      - alert: MillraceQueueStale
        expr: max by (job_name, queue) (millrace_queue_oldest_age_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A message has waited for over an hour in the queue {{ $labels.queue }} of {{ $labels.job_name }}.

      - alert: MillraceCallsRefused
        expr: |
          sum by (job_name, limiter) (rate(millrace_limiter_refusals_total[10m]))
            / sum by (job_name, limiter) (rate(millrace_limiter_permits_total[10m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.limiter }} refuses over 5% of the calls of {{ $labels.job_name }}. Declare a lower rate.'
