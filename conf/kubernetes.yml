# Tamis as a sidecar: the application asks 127.0.0.1:6390. Needs Kubernetes 1.29 or later.
# Put your own images in both places, then: kubectl apply -f conf/kubernetes.yml
apiVersion: v1
kind: ConfigMap
metadata:
  name: blocklist
data:
  # Edit this, and every pod swaps in a new filter without a restart.
  blocklist.txt: |
    spam.example
    phishing.example
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: application
spec:
  replicas: 2
  selector:
    matchLabels:
      app: application
  template:
    metadata:
      labels:
        app: application
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9390"
    spec:
      # This lets the image's user write to a persistent volume.
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch

      containers:
        - name: application
          image: your-application
          env:
            - name: FILTERS_URL
              value: redis://127.0.0.1:6390

      # With restartPolicy Always this is a sidecar: the application starts once the startup probe
      # passes, and is stopped first.
      initContainers:
        - name: tamis
          image: tamis:1.0.0
          restartPolicy: Always
          env:
            # Only this pod can connect, so there is no password.
            - name: TAMIS_BIND
              value: 127.0.0.1
            # The kubelet and Prometheus come from outside the pod.
            - name: TAMIS_METRICS_BIND
              value: "* -::*"
            - name: TAMIS_METRICS_PORT
              value: "9390"
            - name: TAMIS_PRELOAD
              value: blocklist=/lists/blocklist.txt
            - name: TAMIS_LOGFORMAT
              value: json
          ports:
            - name: tamis-metrics
              containerPort: 9390
          # This waits for the filters, but not for a fleet's engine that is down.
          startupProbe:
            httpGet: {path: /startupz, port: 9390}
            periodSeconds: 1
            failureThreshold: 300
          # There is no readinessProbe. A sidecar's readiness is the pod's, so an outage of a fleet's
          # engine would take every pod out of service at once.
          livenessProbe:
            httpGet: {path: /healthz, port: 9390}
            periodSeconds: 10
            timeoutSeconds: 5
          # The server takes its threads and its maxmemory from the limits.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - name: tamis-data
              mountPath: /data
            # Not by subPath, which never sees an edit.
            - name: blocklist
              mountPath: /lists
              readOnly: true

      volumes:
        # Outlasts a restart of the container, but not the pod.
        - name: tamis-data
          emptyDir: {}
        - name: blocklist
          configMap:
            name: blocklist
