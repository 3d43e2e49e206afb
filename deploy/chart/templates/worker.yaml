{{- $worker := .Values.worker }}
{{- /* Each mounted file: its folder's name, its flag, its key, and the Secret or ConfigMap that holds it. */}}
{{- $files := list
  (dict "name" "kafka" "flag" "kafka-properties" "key" "kafka.properties" "secret" .Values.kafka.secret)
  (dict "name" "trust" "flag" "trust-file" "key" "trust.toml" "configMap" $worker.trustConfigMap)
  (dict "name" "sealing" "flag" "sealing-key" "key" "sealing.pem" "secret" $worker.sealingKeySecret)
  (dict "name" "llm" "flag" "llm-key-file" "key" "llm.key" "secret" $worker.llmKeySecret)
}}
{{- $mounted := list }}
{{- range $files }}{{ if or .secret .configMap }}{{ $mounted = append $mounted . }}{{ end }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "sealstream.name" . }}
  labels: {{- include "sealstream.workerLabels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ $worker.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "sealstream.workerLabels" . | nindent 6 }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: {{- include "sealstream.workerLabels" . | nindent 8 }}
      annotations: {{ toJson $worker.podAnnotations }}
    spec:
      {{- include "sealstream.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sealstream.workerLabels" . | nindent 14 }}
      containers:
        - name: worker
          {{- include "sealstream.container" . | nindent 10 }}
          args:
            - worker
            {{- include "sealstream.kafkaArgs" . | nindent 12 }}
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
            - --log-format=json
            {{- range $mounted }}
            - --{{ .flag }}=/etc/sealstream/{{ .name }}/{{ .key }}
            {{- end }}
            {{- range $worker.args }}
            - {{ . | quote }}
            {{- end }}
          env: {{ toJson $worker.env }}
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $worker.resources | nindent 12 }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- range $mounted }}
            - { name: {{ .name }}, mountPath: /etc/sealstream/{{ .name }}, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- range $mounted }}
        - name: {{ .name }}
          {{- if .secret }}
          secret: { secretName: {{ .secret | quote }}, defaultMode: 0440 }
          {{- else }}
          configMap: { name: {{ .configMap | quote }} }
          {{- end }}
        {{- end }}
