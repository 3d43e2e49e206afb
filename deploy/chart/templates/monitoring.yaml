{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "sealstream.labels" . | fromYaml) .Values.monitoring.labels -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "sealstream.name" . }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "sealstream.workerLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "sealstream.name" $ }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- . | trim | nindent 2 }}
{{- end }}
{{- end }}
