apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
  labels:
    lagtap/sidecar: "true"
spec:
  selector:
    matchLabels:
      app: billing
  template:
    metadata:
      labels:
        app: billing
    spec:
      containers:
        - name: consumer
          image: billing
          env:
            - name: KAFKA_BOOTSTRAP_SERVERS
              value: 127.0.0.1:19092
