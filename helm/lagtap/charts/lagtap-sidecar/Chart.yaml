apiVersion: v2
name: lagtap-sidecar
description: Templates that add lagtap to another chart's pod, as a native sidecar
type: library
version: 0.2.0
