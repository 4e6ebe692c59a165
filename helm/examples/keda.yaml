# Scales the Deployment `billing` to one pod for every 10,000 records that its group has yet to commit.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  # With no pod there is no sidecar. 0 works only where `lagtap watch` runs too.
  minReplicaCount: 1
  # No more than the topic has partitions.
  maxReplicaCount: 12
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(group:lagtap_lag_records:sum{group="billing"})
        threshold: "10000"
        # An unknown backlog is an error, which keeps the pods. Read as 0, it would remove them.
        ignoreNullValues: "false"
