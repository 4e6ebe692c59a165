image: billing

lagtap:
  image:
    repository: lagtap
  upstream: kafka:9092
