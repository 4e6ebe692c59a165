apiVersion: v2
name: consumer
description: An example of a consumer's chart with the lagtap sidecar
version: 0.1.0
dependencies:
  - name: lagtap-sidecar
    version: 0.2.0
    repository: file://../../lagtap/charts/lagtap-sidecar
    alias: lagtap
