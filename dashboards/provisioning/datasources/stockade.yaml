apiVersion: 1
datasources:
  - name: Stockade Prometheus
    uid: stockade-prometheus
    type: prometheus
    access: proxy
    url: ${STOCKADE_PROMETHEUS_URL}
    isDefault: true
    editable: false
    jsonData:
      timeInterval: 10s
