{{- if .Values.autoscaling.enabled }}
{{- if not .Values.monitoring.enabled }}{{ fail "autoscaling reads the lag from Prometheus: set monitoring.enabled" }}{{ end -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "sealstream.name" . }}
  labels: {{- include "sealstream.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "sealstream.name" . }}
  # Only a running worker reports lag, and only one can seal an idle run.
  minReplicaCount: {{ max 1 .Values.worker.replicas }}
  maxReplicaCount: {{ .Values.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change of size is a rebalance, which pauses every worker.
      behavior:
        scaleUp: { stabilizationWindowSeconds: 120 }
        scaleDown: { stabilizationWindowSeconds: 900 }
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "set autoscaling.prometheusUrl" .Values.autoscaling.prometheusUrl | quote }}
        query: sum(sealstream_lag_records{job="{{ .Release.Namespace }}/{{ include "sealstream.name" . }}"})
        threshold: {{ int .Values.autoscaling.lagPerReplica | quote }}
{{- end }}
