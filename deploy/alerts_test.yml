# `promtool test rules deploy/alerts_test.yml` shows each alert both silent and firing.
# These series are made up, to check the rules' timing. tests/system/test_alerts.py has real ones.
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

  - name: Redis refuses one write, and later most of them
    interval: 30s
    input_series:
      - {series: 'hedgerow_redis_refuses_writes{instance="a"}', values: 0 1 0x9 1 0 1 1 0 1 1 0 1 1}
    alert_rule_test:
      - {alertname: HedgerowRedisRefusingWrites, eval_time: 3m}
      - alertname: HedgerowRedisRefusingWrites
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Redis refuses writes, so no event can be sent. Check its maxmemory and its disk.

  - name: jobs wait their turn, and then the job worker goes
    interval: 1m
    input_series:
      - {series: hedgerow_jobs_queued, values: 2x20}
      - {series: hedgerow_job_workers, values: 1x10 0x9}
    alert_rule_test:
      - {alertname: HedgerowJobsWaiting, eval_time: 14m}
      - alertname: HedgerowJobsWaiting
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Jobs are waiting, and no job worker is running. Start `hedgerow jobs`."

  - name: old counts move to another worker, and later rise
    interval: 1m
    input_series:
      - {series: 'hedgerow_rejection_age_seconds{task="t"}', values: 0+60x69 0+60x5}
      - {series: 'hedgerow_lost_entries{task="t", instance="a"}', values: 7x64 stale}
      - {series: 'hedgerow_lost_entries{task="t", instance="b"}', values: _x65 7x4 8x5}
      - {series: 'hedgerow_jobs_failed_total{instance="a"}', values: 7x64 stale}
      - {series: 'hedgerow_jobs_failed_total{instance="b"}', values: _x65 7x4 8x5}
    alert_rule_test:
      - {alertname: HedgerowEventsRejected, eval_time: 68m}
      - {alertname: HedgerowEntriesLost, eval_time: 68m}
      - {alertname: HedgerowJobFailing, eval_time: 68m}
      - alertname: HedgerowEventsRejected
        eval_time: 72m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations:
              summary: Task t has rejected events. `hedgerow status` gives the reasons.
      - alertname: HedgerowEntriesLost
        eval_time: 72m
        exp_alerts:
          - exp_labels: {severity: critical, task: t}
            exp_annotations: {summary: Entries left the events stream of task t unread.}
      - alertname: HedgerowJobFailing
        eval_time: 72m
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

  - name: a daily task misses a day, while another's events wait in its backlog
    interval: 1m
    input_series:
      - {series: 'hedgerow_prediction_age_seconds{task="t"}', values: &late 129000+60x30}
      - {series: 'hedgerow_outcome_age_seconds{task="t"}', values: *late}
      - {series: 'hedgerow_prediction_gap_seconds{task="t"}', values: &daily 86400x30}
      - {series: 'hedgerow_outcome_gap_seconds{task="t"}', values: *daily}
      - {series: 'hedgerow_backlog_age_seconds{task="t"}', values: 0x30}
      - {series: 'hedgerow_prediction_age_seconds{task="waits"}', values: *late}
      - {series: 'hedgerow_outcome_age_seconds{task="waits"}', values: *late}
      - {series: 'hedgerow_prediction_gap_seconds{task="waits"}', values: *daily}
      - {series: 'hedgerow_outcome_gap_seconds{task="waits"}', values: *daily}
      - {series: 'hedgerow_backlog_age_seconds{task="waits"}', values: 42600+60x30}
      # Outcomes that come hourly for a thousand series, and have yet to show their pace.
      - {series: 'hedgerow_rounds_total{task="hourly"}', values: 0x49 1000x59 2000x60}
      - {series: 'hedgerow_open_rounds{task="hourly"}', values: 1000x49 0x9 1000x49 0x9 1000x50}
      - {series: 'hedgerow_prediction_gap_seconds{task="hourly"}', values: 3600x170}
    alert_rule_test:
      - {alertname: HedgerowPredictionsOverdue, eval_time: 18m}
      - {alertname: HedgerowOutcomesOverdue, eval_time: 18m}
      - {alertname: HedgerowOutcomesOverdue, eval_time: 160m}
      - alertname: HedgerowPredictionsOverdue
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations: {summary: No prediction has come for task t for much longer than usual.}
      - alertname: HedgerowOutcomesOverdue
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations: {summary: No outcome has come for task t for much longer than usual.}

  - name: the recent figures go wrong for a moment, and then for good
    interval: 1m
    input_series:
      - {series: 'hedgerow_expert_disagreement{task="t", expert="gam"}', values: 1 9 9 1 1 9x9}
      - {series: 'hedgerow_expert_repetition{task="t", expert="gam"}', values: 0 9 9 0 0 9x9}
      - {series: 'hedgerow_recent_coverage{task="t"}', values: 0.9 0.2 0.2 0.9 0.9 0.2x9}
      - {series: 'hedgerow_interval_coverage_asked{task="t"}', values: 0.9x14}
      - {series: 'hedgerow_recent_gain{task="t"}', values: -0.5x14}
      - {series: 'hedgerow_recent_excess_loss{task="t"}', values: 1 9 9 1 1 9x9}
    alert_rule_test:
      - {alertname: HedgerowExpertDisagrees, eval_time: 7m}
      - {alertname: HedgerowExpertStuck, eval_time: 7m}
      - {alertname: HedgerowCoverageLow, eval_time: 7m}
      - {alertname: HedgerowRecentlyWorseThanMean, eval_time: 7m}
      - alertname: HedgerowExpertDisagrees
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, task: t, expert: gam}
            exp_annotations:
              summary: Expert gam is much further from the others than usual in task t, and may be broken.
      - alertname: HedgerowExpertStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, task: t, expert: gam}
            exp_annotations: {summary: Expert gam keeps giving one value in task t.}
      - alertname: HedgerowCoverageLow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations:
              summary: The intervals of task t hold under half the outcomes that they should.
      - alertname: HedgerowRecentlyWorseThanMean
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, task: t}
            exp_annotations: {summary: Task t has lately done worse than the plain mean.}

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
