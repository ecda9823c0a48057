{{- define "lso.image" -}}
{{- $registry := .Values.global.imageRegistry | default .Values.image.registry | trimSuffix "/" -}}
{{- list $registry .Values.image.repository | compact | join "/" -}}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end -}}

{{/* The controller's settings, as a JSON object. It passes on those that concern the agents. */}}
{{- define "lso.settings" -}}
{{- dict
  "LOCAL_DISK_LOCATION" .Values.linkRoot
  "STATE_DIR" .Values.stateDir
  "KUBELET_DIR" .Values.kubeletDir
  "SETTLE_TIME" .Values.settleTime
  "NODE_GRACE_PERIOD" .Values.nodeGracePeriod
  "LOG_FORMAT" .Values.logFormat
  "LOG_LEVEL" .Values.logLevel
  "MONITORING" (toString .Values.monitoring.enabled)
  "MONITORING_LABELS" .Values.monitoring.labels
  "PRIORITY_CLASS_NAME" (.Values.agents.priorityClassName | default .Values.priorityClassName)
  "AGENT_IMAGE_PULL_POLICY" .Values.image.pullPolicy
  "AGENT_RESOURCES" .Values.agents.resources
  "AGENT_NODE_SELECTOR" .Values.agents.nodeSelector
  "AGENT_TOLERATIONS" .Values.agents.tolerations
  "LOCAL_PATH_CONFIG" (.Values.directories.enabled | ternary .Values.directories.existingConfigMap "")
  "PROVISIONER_NAME" .Values.directories.provisionerName
  "ALLOW_UNSAFE_HELPER_POD_TEMPLATE" (toString .Values.directories.allowUnsafeHelperPodTemplate)
  | toJson
-}}
{{- end -}}
