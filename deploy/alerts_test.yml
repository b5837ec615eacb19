# `promtool test rules deploy/alerts_test.yml` shows each alert both silent and firing.
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: a worker that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="hedgerow", instance="a"}', values: 1x5 0x5}
    alert_rule_test:
      - {alertname: HedgerowWorkerDown, eval_time: 5m}
      - alertname: HedgerowWorkerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: hedgerow, instance: a}
            exp_annotations: &down {summary: "A Hedgerow worker cannot be scraped, or there is none."}

  - name: no worker at all
    alert_rule_test:
      - alertname: HedgerowWorkerDown
        eval_time: 2m
        exp_alerts: [{exp_labels: {severity: critical, job: hedgerow}, exp_annotations: *down}]

  - name: Redis goes away
    interval: 1m
    input_series:
      - {series: 'hedgerow_redis_up{instance="a"}', values: 1x5 0x5}
    alert_rule_test:
      - {alertname: HedgerowRedisUnreachable, eval_time: 5m}
      - alertname: HedgerowRedisUnreachable
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: Worker a cannot use Redis.}

  - name: a task moves, is left, and is then taken but cannot run
    interval: 1m
    input_series:
      - {series: 'hedgerow_task_unowned{task="t", instance="a"}', values: _ _ 1 stale _ 1x4 stale}
      - {series: 'hedgerow_task_stopped{task="t", instance="b"}', values: _ _ _ 0 0 stale _x4 1x5}
    alert_rule_test:
      - {alertname: HedgerowTaskUnowned, eval_time: 3m}
      - {alertname: HedgerowTaskStopped, eval_time: 4m}
      - alertname: HedgerowTaskUnowned
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, task: t}
            exp_annotations: {summary: No worker has task t.}
      - alertname: HedgerowTaskStopped
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, task: t}
            exp_annotations: {summary: Task t cannot run. `hedgerow status` gives the reason.}

  - name: the archive fails for a moment, and then for good
    interval: 1m
    input_series:
      - {series: 'hedgerow_archive_failing{task="t"}', values: 0 1 1 0 0 1x9}
    alert_rule_test:
      - {alertname: HedgerowArchiveFailing, eval_time: 7m}
      - alertname: HedgerowArchiveFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations:
              summary: Task t cannot write to its archive, and will stop once its history is full.

  - name: one backlog grows, one drains and one is brief
    interval: 1m
    input_series:
      - {series: 'hedgerow_backlog{task="grows"}', values: 10+10x10}
      - {series: 'hedgerow_backlog_age_seconds{task="grows"}', values: 0+30x10}
      - {series: 'hedgerow_backlog{task="drains"}', values: 900-50x10}
      - {series: 'hedgerow_backlog_age_seconds{task="drains"}', values: 0+60x10}
      - {series: 'hedgerow_backlog{task="brief"}', values: 10+10x10}
      - {series: 'hedgerow_backlog_age_seconds{task="brief"}', values: 1x10}
    alert_rule_test:
      - {alertname: HedgerowBacklogGrowing, eval_time: 3m}
      - alertname: HedgerowBacklogGrowing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, task: grows}
            exp_annotations: {summary: "Task grows is over a minute behind, and not catching up."}

  - name: old counts move to another worker, and later rise
    interval: 1m
    input_series:
      - {series: 'hedgerow_rejected_total{task="t", instance="a"}', values: 7x4 stale}
      - {series: 'hedgerow_rejected_total{task="t", instance="b"}', values: _x5 7x4 8x5}
      - {series: 'hedgerow_lost_entries{task="t", instance="a"}', values: 7x4 stale}
      - {series: 'hedgerow_lost_entries{task="t", instance="b"}', values: _x5 7x4 8x5}
      - {series: 'hedgerow_jobs_failed_total{instance="a"}', values: 7x4 stale}
      - {series: 'hedgerow_jobs_failed_total{instance="b"}', values: _x5 7x4 8x5}
    alert_rule_test:
      - {alertname: HedgerowEventsRejected, eval_time: 8m}
      - {alertname: HedgerowEntriesLost, eval_time: 8m}
      - {alertname: HedgerowJobFailing, eval_time: 8m}
      - alertname: HedgerowEventsRejected
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations:
              summary: Task t has rejected events. `hedgerow status` gives the reasons.
      - alertname: HedgerowEntriesLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, task: t}
            exp_annotations: {summary: Entries left the events stream of task t unread.}
      - alertname: HedgerowJobFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A job failed in the last hour. The dashboard gives the reason.}

  - name: an expert stays away
    interval: 1m
    input_series:
      - {series: 'hedgerow_expert_absent{task="t", expert="gam", cause="rejected"}', values: 1x10}
    alert_rule_test:
      - {alertname: HedgerowExpertSilent, eval_time: 3m}
      - alertname: HedgerowExpertSilent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, task: t, expert: gam, cause: rejected}
            exp_annotations: {summary: Expert gam has stopped taking part in task t (rejected).}

  - name: outcomes stop, while another task's come hourly for a thousand series
    interval: 1m
    input_series:
      - {series: 'hedgerow_rounds_total{task="stops"}', values: 0+1x20 20x150}
      - {series: 'hedgerow_open_rounds{task="stops"}', values: 5x20 6+1x150}
      - {series: 'hedgerow_rounds_total{task="hourly"}', values: 0x49 1000x59 2000x60}
      - {series: 'hedgerow_open_rounds{task="hourly"}', values: 1000x49 0x9 1000x49 0x9 1000x50}
    alert_rule_test:
      - {alertname: HedgerowOutcomesOverdue, eval_time: 25m}
      - alertname: HedgerowOutcomesOverdue
        eval_time: 160m
        exp_alerts:
          - exp_labels: {severity: warning, task: stops}
            exp_annotations:
              summary: No outcome is coming for task stops, and its open rounds have doubled.

  - name: a loss within its margin, and then beyond it
    interval: 1m
    input_series:
      - {series: 'hedgerow_gain{task="t"}', values: -0.05x60}
      - {series: 'hedgerow_gain_margin{task="t"}', values: 0.1x30 0.01x30}
    alert_rule_test:
      - {alertname: HedgerowWorseThanMean, eval_time: 30m}
      - alertname: HedgerowWorseThanMean
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations: {summary: "Task t is doing worse than the plain mean, beyond chance."}
