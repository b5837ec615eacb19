# A task's series move with it from worker to worker, so every rule takes `max by (task)` first.
groups:
  - name: hedgerow-records
    rules:
      - record: task:hedgerow_rounds:total
        expr: max by (task) (hedgerow_rounds_total)
      - record: task:hedgerow_rejected:total
        expr: max by (task) (hedgerow_rejected_total)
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
      - alert: HedgerowTaskUnowned
        expr: min by (task) (hedgerow_task_unowned) == 1 unless on (task) hedgerow_task_stopped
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
      - alert: HedgerowEntriesLost
        expr: >
          max by (task) (hedgerow_lost_entries)
          > min by (task) (min_over_time(hedgerow_lost_entries[1h]))
        labels: {severity: critical}
        annotations:
          summary: Entries left the events stream of task {{ $labels.task }} unread.
      - alert: HedgerowJobFailing
        expr: max(hedgerow_jobs_failed_total) > min(min_over_time(hedgerow_jobs_failed_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: A job failed in the last hour. The dashboard gives the reason.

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
      - alert: HedgerowOutcomesOverdue
        expr: task:hedgerow_open_rounds:now > 2 * task:hedgerow_open_rounds:usual + 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No outcome is coming for task {{ $labels.task }}, and its open rounds have doubled.
      - alert: HedgerowEventsRejected
        expr: task:hedgerow_rejected:total > min_over_time(task:hedgerow_rejected:total[15m])
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} has rejected events. `hedgerow status` gives the reasons.
      - alert: HedgerowWorseThanMean
        expr: max by (task) (hedgerow_gain + hedgerow_gain_margin) < 0 and on (task) hedgerow_gain < -0.001
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} is doing worse than the plain mean, beyond chance.
