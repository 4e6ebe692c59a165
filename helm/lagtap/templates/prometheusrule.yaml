{{- if .Values.rules.enabled }}
{{- $changes := deepCopy .Values.rules.alerts }}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "rules/*.yaml" }}
{{- range $group := ($.Files.Get $path | fromYaml).groups }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- $change := dict }}
{{- with $rule.alert }}
{{- $change = get $changes . | default dict }}
{{- $_ := unset $changes . }}
{{- $page := trimPrefix "docs/" $rule.annotations.runbook_url }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s/%s" (trimSuffix "/" $.Values.rules.manualUrl) $page) }}
{{- end }}
{{- if dig "enabled" true $change }}
{{- $rules = append $rules (mergeOverwrite $rule (omit $change "enabled")) }}
{{- end }}
{{- end }}
{{- $groups = append $groups (set $group "rules" $rules) }}
{{- end }}
{{- end }}
{{- with keys $changes }}
{{- fail (printf "rules.alerts names no alert of this chart: %s" (sortAlpha . | join ", ")) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "lagtap.fullname" . }}
  labels: {{- include "lagtap.labels" . | fromYaml | merge (deepCopy .Values.rules.labels) | toYaml | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
