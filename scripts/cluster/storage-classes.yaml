# Both are served by provisioner.py.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: stockade.test/folder
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: sized
provisioner: stockade.test/tmpfs
volumeBindingMode: WaitForFirstConsumer
