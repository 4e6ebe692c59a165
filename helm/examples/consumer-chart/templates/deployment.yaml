apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      initContainers:
        {{- include "lagtap.initContainers" .Values.lagtap | nindent 8 }}
      containers:
        - name: consumer
          image: {{ .Values.image }}
          env:
            - name: KAFKA_BOOTSTRAP_SERVERS
              value: {{ include "lagtap.bootstrap" .Values.lagtap | quote }}
      volumes:
        {{- include "lagtap.volumes" .Values.lagtap | nindent 8 }}
