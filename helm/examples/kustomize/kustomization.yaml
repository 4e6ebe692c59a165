apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
components:
  - ../../kustomize
configMapGenerator:
  - name: lagtap
    literals:
      - LAGTAP_UPSTREAM=kafka:9092
images:
  - name: lagtap
    # The image that you built and pushed.
    newName: lagtap
