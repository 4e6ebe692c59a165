image:
  # The image that you built from the Dockerfile and pushed. Required.
  repository: ""
  tag: 0.1.0
  pullPolicy: IfNotPresent

# The cluster's bootstrap servers, as HOST:PORT,... Required, except in intercept mode.
upstream: ""
# Where clients bootstrap. Brokers get the 100 ports after it.
port: 19092
metricsPort: 9719
# The address of the metrics port, and of the gateway's ports. "[::]" in an IPv6 cluster.
bindHost: 0.0.0.0

# Any of lagtap's options, by its name without the dashes: `stall-after: 10m`. A list repeats the flag.
options: {}
# A ConfigMap with the key lagtap.toml, for what only a config file can say.
configMap: ""

# TLS to the brokers.
tls:
  enabled: false
  # A Secret with the key ca.crt. Without one, the image's public roots are trusted.
  caSecret: ""
  # A Secret with the keys tls.crt and tls.key, for mTLS.
  clientSecret: ""

# Credentials for lagtap's own connections. The application's SASL passes through without them.
sasl:
  mechanism: SCRAM-SHA-512
  # A Secret with the keys username and password.
  secret: ""

# Redirects the pod's Kafka connections to lagtap, so that the application's settings stay as they are.
intercept:
  enabled: false
  brokerPorts: [9092]
  port: 19091
  # The tag of the image with firewall tools. The default is image.tag followed by "-intercept".
  tag: ""

# Intercept mode leaves this user's connections alone, so the application must run as another.
uid: 19718

# No CPU limit: throttling lagtap would delay the application's traffic.
resources:
  requests:
    cpu: 10m
    memory: 16Mi
  limits:
    memory: 128Mi
