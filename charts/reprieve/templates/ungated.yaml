{{- /* Makes no object. It refuses a namespace in which Kueue's pod webhook would gate our pods. */ -}}
{{- $found := dict }}
{{- with .Values.kueueNamespace }}
  {{- $found = lookup "v1" "ConfigMap" . "kueue-manager-config" }}
{{- end }}
{{- $config := dig "data" "controller_manager_config.yaml" "" $found | fromYaml }}

{{- /* Each of these integrations turns the pod webhook on. */}}
{{- $gated := false }}
{{- range ($config.integrations | default dict).frameworks }}
  {{- if has . (list "pod" "deployment" "statefulset" "leaderworkerset.x-k8s.io/leaderworkerset") }}
    {{- $gated = $config.manageJobsWithoutQueueName }}
  {{- end }}
{{- end }}

{{- if and $gated (not (has .Release.Namespace (list "kube-system" .Values.kueueNamespace))) }}
  {{- $labels := dig "metadata" "labels" dict (lookup "v1" "Namespace" "" .Release.Namespace) }}
  {{- $labels = set $labels "kubernetes.io/metadata.name" .Release.Namespace }}
  {{- $selector := $config.managedJobsNamespaceSelector | default dict }}
  {{- range $key, $value := $selector.matchLabels }}
    {{- $gated = and $gated (hasKey $labels $key) (eq (get $labels $key) (toString $value)) }}
  {{- end }}
  {{- range $selector.matchExpressions }}
    {{- $meets := and (hasKey $labels .key) (or (not .values) (has (get $labels .key) .values)) }}
    {{- $gated = and $gated (eq $meets (has .operator (list "In" "Exists"))) }}
  {{- end }}
  {{- if $gated }}
    {{- fail (printf "Kueue has manageJobsWithoutQueueName, and would gate reprieve's pods. Leave the namespace %s out of its managedJobsNamespaceSelector, or install into %s. --set kueueNamespace= skips this check." .Release.Namespace .Values.kueueNamespace) }}
  {{- end }}
{{- end }}
