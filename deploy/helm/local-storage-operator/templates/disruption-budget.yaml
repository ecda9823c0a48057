{{- if dig "podDisruptionBudget" "enabled" true .Values.AsMap }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: local-storage-operator
  namespace: {{ .Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      name: local-storage-operator
{{- end }}
