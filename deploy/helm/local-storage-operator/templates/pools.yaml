{{- $apiVersion := "local.storage.openshift.io/v1alpha1" }}
{{- range $name, $spec := .Values.pools }}
{{- $defaults := dict "storageClassName" $name }}
{{- if not (hasKey $spec "disks") }}
{{- $_ := set $defaults "directories" (dict "paths" $.Values.defaultPoolPaths) }}
{{- end }}
---
apiVersion: {{ $apiVersion }}
kind: LocalVolumePool
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/managed-by: {{ $.Release.Service }}
  annotations:
    helm.sh/resource-policy: keep
    {{- /* Helm cannot make a resource together with its CRD, except in a hook. The next upgrade adopts it. */}}
    {{- if not ($.Capabilities.APIVersions.Has (printf "%s/LocalVolumePool" $apiVersion)) }}
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
    {{- end }}
spec: {{- mergeOverwrite $defaults (deepCopy $spec) | toYaml | nindent 2 }}
{{- end }}
