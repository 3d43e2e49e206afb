{{- if .Values.topics.create }}
{{- $secret := .Values.topics.secret | default .Values.kafka.secret -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "sealstream.name" . }}-topics
  labels: {{- include "sealstream.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "sealstream.labels" . | nindent 8 }}
    spec:
      {{- include "sealstream.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: topics
          {{- include "sealstream.container" . | nindent 10 }}
          args:
            - topics
            - create
            {{- include "sealstream.kafkaArgs" . | nindent 12 }}
            {{- if $secret }}
            - --kafka-properties=/etc/sealstream/kafka/kafka.properties
            {{- end }}
            {{- range .Values.topics.args }}
            - {{ . | quote }}
            {{- end }}
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 256Mi }
      {{- if $secret }}
          volumeMounts:
            - { name: kafka, mountPath: /etc/sealstream/kafka, readOnly: true }
      volumes:
        - name: kafka
          secret: { secretName: {{ $secret | quote }}, defaultMode: 0440 }
      {{- end }}
{{- end }}
