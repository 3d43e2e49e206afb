image:
  repository: "" # required: where you pushed the image of deploy/Dockerfile
  tag: "" # by default, the chart's appVersion
  pullSecrets: [] # names

kafka:
  bootstrapServers: "" # required
  prefix: sealstream
  # A Secret with the key kafka.properties and any certificates. It is mounted at /etc/sealstream/kafka.
  secret: ""

# Runs `sealstream topics create` before each install and upgrade.
topics:
  create: true
  args: [] # such as --partitions=12
  secret: "" # in place of kafka.secret, for a login that may create topics

worker:
  replicas: 2
  args: [] # such as --classifier=none or --processes=2
  env: []
  trustConfigMap: "" # has the key trust.toml; workers follow its changes
  sealingKeySecret: "" # has the key sealing.pem
  llmKeySecret: "" # has the key llm.key
  resources:
    requests: { cpu: "1", memory: 512Mi }
    limits: { memory: 2Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus Operator.
monitoring:
  enabled: false
  labels: {} # those by which your Prometheus picks its monitors and rules
  rules: "" # --set-file monitoring.rules=deploy/monitoring/alerts.yml

# Needs KEDA, and `monitoring`. worker.replicas is then the least number.
autoscaling:
  enabled: false
  prometheusUrl: ""
  maxReplicas: 6 # processes beyond the number of partitions stay idle
  lagPerReplica: 50000
