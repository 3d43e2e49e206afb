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
    requests: { cpu: "1", memory: 1Gi }
    limits: { memory: 2Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Takes records and OTLP traces over HTTP. Its pods are placed by the worker's nodeSelector, tolerations and affinity.
gateway:
  enabled: false
  replicas: 2
  tokensSecret: "" # required: has the key tokens.jsonl; gateways follow its changes
  kafkaSecret: "" # in place of kafka.secret, for a login that may write the input topics
  keysSecret: "" # has principal.pem and persona.pem, which sign the edits in traces; without it each pod makes its own
  tlsSecret: "" # has tls.crt and tls.key; leave it empty behind an ingress that ends TLS
  serviceType: ClusterIP
  args: [] # such as --rate=50
  env: []
  resources:
    requests: { cpu: 500m, memory: 256Mi }
    limits: { memory: 2Gi }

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
