# A task's series move with it from worker to worker, so every rule takes `max by (task)` first.
groups:
  - name: hedgerow-records
    rules:
      - record: task:hedgerow_rounds:total
        expr: max by (task) (hedgerow_rounds_total)
      - record: task:hedgerow_open_rounds:now
        expr: max by (task) (hedgerow_open_rounds)
      # The most rounds that were open lately, as it stood when an outcome last came.
      - record: task:hedgerow_open_rounds:usual
        expr: >
          max_over_time(task:hedgerow_open_rounds:now[15d])
            and changes(task:hedgerow_rounds:total[3m]) > 0
          or last_over_time(task:hedgerow_open_rounds:usual[1h])

  - name: hedgerow-service
    rules:
      - alert: HedgerowWorkerDown
        expr: up{job="hedgerow"} == 0 or absent(up{job="hedgerow"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A Hedgerow worker cannot be scraped, or there is none.
      - alert: HedgerowRedisUnreachable
        expr: hedgerow_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} cannot use Redis.
      # At maxmemory, a few writes get through whenever a worker frees some memory.
      - alert: HedgerowRedisRefusingWrites
        expr: max(max_over_time(hedgerow_redis_refuses_writes[1m])) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis refuses writes, so no event can be sent. Check its maxmemory and its disk.
      - alert: HedgerowTaskUnowned
        expr: min by (task) (hedgerow_task_unowned) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker has task {{ $labels.task }}.
      - alert: HedgerowTaskStopped
        expr: max by (task) (hedgerow_task_stopped) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Task {{ $labels.task }} cannot run. `hedgerow status` gives the reason.
      - alert: HedgerowArchiveFailing
        expr: max by (task) (hedgerow_archive_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} cannot write to its archive, and will stop once its history is full.
      - alert: HedgerowBacklogGrowing
        expr: >
          max by (task) (hedgerow_backlog_age_seconds) > 60
          and max by (task) (hedgerow_backlog) >= max by (task) (hedgerow_backlog offset 2m)
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} is over a minute behind, and not catching up.
      # This count and the next start from 0, so one that rose before its first scrape fires too.
      - alert: HedgerowEntriesLost
        expr: >
          max by (task) (hedgerow_lost_entries) > (
            max by (task) (last_over_time(hedgerow_lost_entries[1d] offset 1h))
            or 0 * max by (task) (hedgerow_lost_entries)
          )
        labels: {severity: critical}
        annotations:
          summary: Entries left the events stream of task {{ $labels.task }} unread.
      - alert: HedgerowJobFailing
        expr: >
          max(hedgerow_jobs_failed_total)
          > (max(last_over_time(hedgerow_jobs_failed_total[1d] offset 1h)) or vector(0))
        labels: {severity: warning}
        annotations:
          summary: A job failed in the last hour. The dashboard gives the reason.
      - alert: HedgerowJobsWaiting
        expr: max(hedgerow_jobs_queued) > 0 and max(hedgerow_job_workers) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jobs are waiting, and no job worker is running. Start `hedgerow jobs`.

  - name: hedgerow-data
    rules:
      - alert: HedgerowExpertSilent
        expr: max by (task, expert, cause) (hedgerow_expert_absent) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Expert {{ $labels.expert }} has stopped taking part in task {{ $labels.task }}
            ({{ $labels.cause }}).
      - alert: HedgerowExpertDisagrees
        expr: max by (task, expert) (hedgerow_expert_disagreement) > 6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Expert {{ $labels.expert }} is much further from the others than usual in task
            {{ $labels.task }}, and may be broken.
      - alert: HedgerowExpertStuck
        expr: max by (task, expert) (hedgerow_expert_repetition) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Expert {{ $labels.expert }} keeps giving one value in task {{ $labels.task }}.
      # Time spent in the backlog does not count, since the events may be waiting there.
      - alert: HedgerowPredictionsOverdue
        expr: >
          max by (task) (
            hedgerow_prediction_age_seconds - hedgerow_backlog_age_seconds
            - 1.5 * hedgerow_prediction_gap_seconds
          ) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No prediction has come for task {{ $labels.task }} for much longer than usual.
      # The second part is for outcomes that stop before they have shown their pace.
      - alert: HedgerowOutcomesOverdue
        expr: >
          max by (task) (
            hedgerow_outcome_age_seconds - hedgerow_backlog_age_seconds
            - 1.5 * hedgerow_outcome_gap_seconds
          ) > 300
          or task:hedgerow_open_rounds:now > 2 * task:hedgerow_open_rounds:usual + 2
            and on (task) (hedgerow_prediction_gap_seconds unless hedgerow_outcome_gap_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No outcome has come for task {{ $labels.task }} for much longer than usual.
      - alert: HedgerowEventsRejected
        expr: min by (task) (hedgerow_rejection_age_seconds) < 900
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} has rejected events. `hedgerow status` gives the reasons.
      - alert: HedgerowCoverageLow
        expr: max by (task) (hedgerow_recent_coverage / hedgerow_interval_coverage_asked) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The intervals of task {{ $labels.task }} hold under half the outcomes that they should.
      # Either much worse for a few steps, or a little worse for hundreds.
      - alert: HedgerowRecentlyWorseThanMean
        expr: >
          max by (task) (
            hedgerow_recent_gain < -0.2 and hedgerow_recent_excess_loss > 3
            or hedgerow_recent_gain < 0 and hedgerow_recent_worse_steps > 300
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} has lately done worse than the plain mean.
      - alert: HedgerowWorseThanMean
        expr: max by (task) (hedgerow_gain + hedgerow_gain_margin) < 0 and on (task) hedgerow_gain < -0.001
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} is doing worse than the plain mean, beyond chance.
