# Alert rules for delayd. They expect one scrape job for each daemon name, active daemon and
# standbys together, and the job's name to start with "delayd". docs/operations.md has the remedies.
groups:
  - name: delayd
    rules:
      - alert: DelaydNoActiveDaemon
        expr: |
          group by (job) (up{job=~"delayd.*"})
            unless on (job) (delayd_role{role="active"} == 1 and on (job, instance) delayd_ready == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No daemon of {{ $labels.job }} is delivering messages."

      - alert: DelaydDaemonDown
        expr: up{job=~"delayd.*"} == 0 or delayd_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "delayd on {{ $labels.instance }} is down or not ready."

      - alert: DelaydMessagesLate
        expr: |
          delayd_oldest_overdue_seconds > 60
            unless on (job, instance, route) delayd_waiting{reason=~"paused|rate"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Route {{ $labels.route }} is {{ $value | humanizeDuration }} late."

      - alert: DelaydRouteHeld
        expr: |
          delayd_oldest_overdue_seconds > 3600
            and on (job, instance, route) delayd_waiting{reason=~"paused|rate"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A pause or rate has held route {{ $labels.route }} for over an hour."

      - alert: DelaydTargetUnusable
        expr: delayd_waiting{reason=~"target missing|target refused"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} cannot deliver: {{ $labels.reason }}."

      - alert: DelaydIntakeBehind
        expr: delayd_intake_behind_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Producers outrun delayd on route {{ $labels.route }}."

      - alert: DelaydFailedMessages
        expr: delayd_messages{place="failed"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} has {{ $value }} in its failed list."

      - alert: DelaydBrokerBlocked
        expr: delayd_broker_blocked == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A broker alarm stops delayd on {{ $labels.instance }} from publishing."

      - alert: DelaydPluginUnhealthy
        expr: delayd_plugin_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The plugin on {{ $labels.node }} lags or is away, and is not being fed."

      - alert: DelaydPluginLostMessages
        expr: increase(delayd_backstopped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The plugin did not vouch for messages of route {{ $labels.route }}; expect duplicates."

      - alert: DelaydReloadFailed
        expr: delayd_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "delayd on {{ $labels.instance }} refused its configuration and would not restart."

      - alert: DelaydLoopStalls
        expr: increase(delayd_loop_stalls_total[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "delayd on {{ $labels.instance }} keeps being held up."
