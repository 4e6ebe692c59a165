{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lagtap.fullname" . }}-dashboard
  labels: {{- include "lagtap.labels" . | fromYaml | merge (deepCopy .Values.dashboard.labels) | toYaml | nindent 4 }}
  annotations: {{- toYaml .Values.dashboard.annotations | nindent 4 }}
data:
  lagtap.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
