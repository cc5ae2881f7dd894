# docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workers.yaml
images:
  - name: payonce
    newName: registry.example/payonce
    newTag: 0.1.0
# Its name follows its content, so a change of settings rolls the workers.
configMapGenerator:
  - name: payonce
    files:
      - payonce.toml
