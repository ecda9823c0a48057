{{- with .Values.directories }}
{{- if and .enabled (not .existingConfigMap) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: local-path-config
  namespace: {{ $.Release.Namespace | quote }}
data:
  config.json: {{- toPrettyJson .config | toYaml | nindent 4 }}
  {{- with .setup }}
  setup: {{ toJson . }}
  {{- end }}
  {{- with .teardown }}
  teardown: {{ toJson . }}
  {{- end }}
  {{- with .helperPod }}
  helperPod.yaml: {{ toYaml . | toJson }}
  {{- end }}
{{- end }}
{{- $classes := list .storageClass }}
{{- range $name, $class := .extraStorageClasses }}
{{- $classes = append $classes (mergeOverwrite (dict "create" true "name" $name) (deepCopy $class)) }}
{{- end }}
{{- range $classes }}
{{- if and $.Values.directories.enabled .create }}
{{- $annotations := dict "storageclass.kubernetes.io/is-default-class" (.default | default false | toString) "defaultVolumeType" "local" }}
{{- with .undoWindow }}
{{- $_ := set $annotations "local.storage.openshift.io/undo-window" . }}
{{- end }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .name | quote }}
  annotations: {{- mergeOverwrite $annotations (.annotations | default dict) | toYaml | nindent 4 }}
provisioner: {{ splitList "," $.Values.directories.provisionerName | first | trim | quote }}
reclaimPolicy: {{ .reclaimPolicy | default "Delete" }}
volumeBindingMode: WaitForFirstConsumer
{{- with .parameters }}
parameters: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- /* In other namespaces, the controller's own role reads only ConfigMaps of the usual name. */}}
{{- $config := splitList "/" .Values.directories.existingConfigMap }}
{{- if and .Values.rbac.create .Values.directories.enabled .Values.directories.existingConfigMap (ne (last $config) "local-path-config") }}
{{- $name := printf "local-storage:%s:config" .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ first $config | quote }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ last $config | quote }}]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ first $config | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: local-storage-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
