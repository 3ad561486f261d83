# Only ReprieveProtectionBlocksQueue leaves jobs waiting. While reprieve stands back or is down, Kueue chooses the
# victims by itself, and keeps no protection.
groups:
  - name: reprieve
    rules:
      - alert: ReprieveProtectionBlocksQueue
        expr: max(reprieve_control_refused_workloads) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            A hard protection keeps a job waiting that cannot be held, so its queue has stopped. The job has the
            Event ProtectionBlocksQueue. Deactivate the job, or make the protection soft.
      - alert: ReprieveManifestsAreOld
        expr: max(reprieve_control_trouble{trouble="old-manifests"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The veto is an older one, which lets Kueue break a hard protection. Apply the manifests again.
      - alert: ReprieveStandsBack
        expr: max by (trouble) (reprieve_control_trouble{trouble!="old-manifests"}) == 1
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
        labels: {severity: warning}
        annotations:
          summary: "A hard protection was broken for a job of queue {{ $labels.queue }}. An Event on the victim says so."
      - alert: ReprieveIsSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(reprieve_control_decision_seconds_bucket[30m]))) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Half of reprieve's answers take over a second, and Kueue retries all that time.
