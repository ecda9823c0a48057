# The agents' right to the privileged SCC is part of every install.
priorityClassName: openshift-user-critical
agents:
  priorityClassName: system-node-critical
monitoring:
  openshift: true
