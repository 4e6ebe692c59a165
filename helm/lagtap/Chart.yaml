apiVersion: v2
name: lagtap
description: lagtap for a fleet - sidecar injection, a shared gateway, watch, Prometheus rules and a Grafana dashboard
type: application
version: 0.2.0
appVersion: 0.2.0
dependencies:
  # Kept in charts/, so that this chart installs from a clone with no other step.
  - name: lagtap-sidecar
    version: 0.2.0
    alias: lagtap
