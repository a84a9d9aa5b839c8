# Run with: promtool test rules etc/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a takeover is quiet, and a ready standby alone is not enough
    interval: 1m
    input_series:
      - series: 'up{job="delayd",instance="a"}'
        values: 1x4 0x25
      - series: 'delayd_role{job="delayd",instance="a",role="active"}'
        values: 1x4 stale
      - series: 'delayd_ready{job="delayd",instance="a"}'
        values: 1x4 stale
      - series: 'up{job="delayd",instance="b"}'
        values: 1x30
      - series: 'delayd_role{job="delayd",instance="b",role="active"}'
        values: 0x4 1x9 0x15
      - series: 'delayd_ready{job="delayd",instance="b"}'
        values: 1x30
    alert_rule_test:
      - {alertname: DelaydNoActiveDaemon, eval_time: 6m, exp_alerts: []}
      - {alertname: DelaydDaemonDown, eval_time: 6m, exp_alerts: []}
      - alertname: DelaydDaemonDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, severity: warning}
            exp_annotations:
              summary: "delayd on a is down or not ready."
      - alertname: DelaydNoActiveDaemon
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: delayd, severity: critical}
            exp_annotations:
              summary: "No daemon of delayd is delivering messages."

  - name: an active daemon without its broker is not delivering
    interval: 1m
    input_series:
      - series: 'up{job="delayd",instance="a"}'
        values: 1x10
      - series: 'delayd_role{job="delayd",instance="a",role="active"}'
        values: 1x10
      - series: 'delayd_ready{job="delayd",instance="a"}'
        values: 0x10
    alert_rule_test:
      - alertname: DelaydNoActiveDaemon
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: delayd, severity: critical}
            exp_annotations:
              summary: "No daemon of delayd is delivering messages."
      - alertname: DelaydDaemonDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, severity: warning}
            exp_annotations:
              summary: "delayd on a is down or not ready."

  - name: lateness pages unless it was asked for
    interval: 1m
    input_series:
      - series: 'delayd_oldest_overdue_seconds{job="delayd",instance="a",route="orders"}'
        values: 5x4 120x10
      - series: 'delayd_waiting{job="delayd",instance="a",route="orders",reason="target missing"}'
        values: 0x4 1x10
      - series: 'delayd_oldest_overdue_seconds{job="delayd",instance="a",route="mail"}'
        values: 120x4 4000x10
      - series: 'delayd_waiting{job="delayd",instance="a",route="mail",reason="paused"}'
        values: 1x15
    alert_rule_test:
      - {alertname: DelaydMessagesLate, eval_time: 4m, exp_alerts: []}
      - {alertname: DelaydRouteHeld, eval_time: 4m, exp_alerts: []}
      - {alertname: DelaydTargetUnusable, eval_time: 4m, exp_alerts: []}
      - alertname: DelaydMessagesLate
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, route: orders, severity: critical}
            exp_annotations:
              summary: "Route orders is 2m 0s late."
      - alertname: DelaydRouteHeld
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, route: mail, severity: warning}
            exp_annotations:
              summary: "A pause or rate has held route mail for over an hour."
      - alertname: DelaydTargetUnusable
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, route: orders, reason: target missing, severity: warning}
            exp_annotations:
              summary: "Route orders cannot deliver: target missing."

  - name: DelaydIntakeBehind fires after its fault begins
    interval: 1m
    input_series:
      - series: 'delayd_intake_behind_seconds{job="delayd",instance="a",route="orders"}'
        values: 1x9 45x10
    alert_rule_test:
      - {alertname: DelaydIntakeBehind, eval_time: 9m, exp_alerts: []}
      - alertname: DelaydIntakeBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, route: orders, severity: warning}
            exp_annotations:
              summary: "Producers outrun delayd on route orders."

  - name: DelaydFailedMessages fires after its fault begins
    interval: 1m
    input_series:
      - series: 'delayd_messages{job="delayd",instance="a",route="orders",place="failed"}'
        values: 0x9 3x10
      - series: 'delayd_messages{job="delayd",instance="a",route="orders",place="store"}'
        values: 50x20
    alert_rule_test:
      - {alertname: DelaydFailedMessages, eval_time: 9m, exp_alerts: []}
      - alertname: DelaydFailedMessages
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, route: orders, place: failed, severity: warning}
            exp_annotations:
              summary: "Route orders has 3 in its failed list."

  - name: DelaydBrokerBlocked fires after its fault begins
    interval: 1m
    input_series:
      - series: 'delayd_broker_blocked{job="delayd",instance="a"}'
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: DelaydBrokerBlocked, eval_time: 9m, exp_alerts: []}
      - alertname: DelaydBrokerBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, severity: critical}
            exp_annotations:
              summary: "A broker alarm stops delayd on a from publishing."

  - name: DelaydPluginUnhealthy fires after its fault begins
    interval: 1m
    input_series:
      - series: 'delayd_plugin_healthy{job="delayd",instance="a",node="mq:5672"}'
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: DelaydPluginUnhealthy, eval_time: 9m, exp_alerts: []}
      - alertname: DelaydPluginUnhealthy
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, node: "mq:5672", severity: warning}
            exp_annotations:
              summary: "The plugin on mq:5672 lags or is away, and is not being fed."

  - name: DelaydPluginLostMessages fires after its fault begins
    interval: 1m
    input_series:
      - series: 'delayd_backstopped_total{job="delayd",instance="a",route="orders"}'
        values: 4x9 5x10
    alert_rule_test:
      - {alertname: DelaydPluginLostMessages, eval_time: 9m, exp_alerts: []}
      - alertname: DelaydPluginLostMessages
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, route: orders, severity: warning}
            exp_annotations:
              summary: "The plugin did not vouch for messages of route orders; expect duplicates."

  - name: DelaydReloadFailed fires after its fault begins
    interval: 1m
    input_series:
      - series: 'delayd_reload_failed{job="delayd",instance="a"}'
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: DelaydReloadFailed, eval_time: 9m, exp_alerts: []}
      - alertname: DelaydReloadFailed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, severity: warning}
            exp_annotations:
              summary: "delayd on a refused its configuration and would not restart."

  - name: DelaydLoopStalls fires after its fault begins
    interval: 1m
    input_series:
      - series: 'delayd_loop_stalls_total{job="delayd",instance="a"}'
        values: 0x4 1x4 5+5x10
    alert_rule_test:
      - {alertname: DelaydLoopStalls, eval_time: 9m, exp_alerts: []}
      - alertname: DelaydLoopStalls
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: delayd, instance: a, severity: warning}
            exp_annotations:
              summary: "delayd on a keeps being held up."
