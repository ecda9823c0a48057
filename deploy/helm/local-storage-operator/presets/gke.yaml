# On Container-Optimized OS, /mnt and /opt are read-only. /mnt/disks is emptied by a reboot, after which the agent
# restores the links from its records in stateDir.
linkRoot: /mnt/disks/local-storage
defaultPoolPaths: [/mnt/stateful_partition/local-pool]
directories:
  config:
    nodePathMap:
      - node: DEFAULT_PATH_FOR_NON_LISTED_NODES
        paths: [/mnt/stateful_partition/local-path-provisioner]
