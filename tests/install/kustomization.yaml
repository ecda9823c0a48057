# What the scenarios run against: deploy/, with the operator kept off node2, which they cut off and power off.
resources: [../../deploy]
patches:
- target: {kind: Deployment}
  patch: |
    - op: add
      path: /spec/template/spec/nodeSelector/kubernetes.io~1hostname
      value: node1
