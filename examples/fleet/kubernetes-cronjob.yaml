# One nightly run in four shards. It needs an image with the binary in it, and a secret:
#
#   kubectl create secret generic congruence --from-literal=token=TOKEN
#
# A pod's ledger goes with the pod. So a shard that could not push exits 2, and is run again.
apiVersion: v1
kind: ConfigMap
metadata:
  name: congruence
data:
  # A pod's host name changes every night, and the collector's name is part of each cell's key.
  congruence.toml: |
    [collector]
    name = "cluster"
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: congruence
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: 4
      parallelism: 4
      backoffLimitPerIndex: 6
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: collect
              image: your-image-with-congruence
              workingDir: /ledger
              command: [congruence, collect, --config, /config/congruence.toml, --profile, nightly]
              args: [--shard, $(SHARD)/4, --group, $(JOB), --push, $(SERVER)]
              env:
                - name: SERVER
                  value: https://congruence.example.org:8477
                - name: CONGRUENCE_TOKEN
                  valueFrom:
                    secretKeyRef: { name: congruence, key: token }
                - name: SHARD
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                - name: JOB
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
              resources:
                limits:
                  nvidia.com/gpu: 1
              volumeMounts:
                - { name: config, mountPath: /config }
                - { name: ledger, mountPath: /ledger }
          volumes:
            - name: config
              configMap: { name: congruence }
            - name: ledger
              emptyDir: {}
