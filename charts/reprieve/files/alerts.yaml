# None of these leaves a job waiting: while they fire, Kueue chooses the victims by itself.
groups:
  - name: reprieve
    rules:
      - alert: ReprieveStandsBack
        expr: max by (trouble) (reprieve_control_trouble) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "reprieve has a fault: {{ $labels.trouble }}. /readyz and its log give the cause."
      - alert: ReprieveHeartbeatLapsed
        expr: min(reprieve_control_heartbeat_age_seconds) > 10 or sum(reprieve_control_leader) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: No replica of reprieve keeps the heartbeat, so Kueue preempts by itself.
      - alert: ReprieveIsDown
        expr: absent(reprieve_control_trouble)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of reprieve is being scraped.
      - alert: ReprieveMisunderstandsKueue
        expr: >-
          sum by (reason) (increase(reprieve_control_hand_overs_total{
          reason=~"mismatch|unmodelled|unreadable|unrecognised|error|write-failed"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "reprieve keeps leaving preemptors to Kueue for the reason {{ $labels.reason }}."
      - alert: ReprieveProtectionOverruled
        expr: sum by (queue) (increase(reprieve_control_protections_overruled_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "Kueue evicted a protected Workload for queue {{ $labels.queue }}. An Event on it says so."
      - alert: ReprieveIsSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(reprieve_control_decision_seconds_bucket[30m]))) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Half of reprieve's answers take over a second, and Kueue retries all that time.
