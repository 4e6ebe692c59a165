{{- if .Values.watch.enabled }}
{{- $values := include "lagtap.valuesFor" (list . .Values.watch) | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "lagtap.fullname" . }}-watch
  labels: {{- include "lagtap.labels" . | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "lagtap.selector" . | nindent 6 }}
      app.kubernetes.io/component: watch
  template:
    {{- include "lagtap.pod" (list . "watch") | nindent 4 }}
      containers:
        - {{ include "lagtap.container" (dict "command" "watch" "values" $values) | indent 10 | trim }}
          livenessProbe:
            exec:
              command: [lagtap, health]
            timeoutSeconds: 5
          env: {{- include "lagtap.env" $values | nindent 12 }}
          volumeMounts: {{- include "lagtap.volumeMounts" $values | nindent 12 }}
      volumes: {{- include "lagtap.volumes" $values | nindent 8 }}
{{- end }}
