apiVersion: 1
providers:
  - name: stockade
    folder: Stockade
    type: file
    allowUiUpdates: false
    options:
      path: /etc/stockade/dashboards
