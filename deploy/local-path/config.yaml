apiVersion: v1
kind: ConfigMap
metadata:
  name: local-path-config
data:
  # On Talos, use the mount point of a user volume, such as /var/mnt/local-path-provisioner.
  config.json: |
    {
      "nodePathMap": [
        {"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/opt/local-path-provisioner"]}
      ]
    }
