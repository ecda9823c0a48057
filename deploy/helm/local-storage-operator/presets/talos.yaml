# The root is read-only, and /var/mnt is the place for volumes that the kubelet's container can see.
linkRoot: /var/mnt/local-storage
# Every user volume whose name starts with local-pool.
defaultPoolPaths: [/var/mnt/local-pool*]
directories:
  config:
    nodePathMap:
      - node: DEFAULT_PATH_FOR_NON_LISTED_NODES
        # A user volume of this name must exist.
        paths: [/var/mnt/local-path-provisioner]
