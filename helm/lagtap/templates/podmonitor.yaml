{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "lagtap.fullname" . }}
  labels: {{- include "lagtap.labels" . | fromYaml | merge (deepCopy .Values.podMonitor.labels) | toYaml | nindent 4 }}
spec:
  # The port's name picks out lagtap, so a pod needs no label to be scraped.
  namespaceSelector:
    any: true
  selector: {}
  podMetricsEndpoints:
    - port: lagtap-metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: lagtap
{{- end }}
