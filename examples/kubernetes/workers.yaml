apiVersion: apps/v1
kind: Deployment
metadata:
  name: payonce
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: payonce
  template:
    metadata:
      labels:
        app.kubernetes.io/name: payonce
    spec:
      # Above shutdown_grace. A worker that is killed in a call leaves that key unknown.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: payonce
      containers:
        - name: worker
          image: payonce
          args: [run]
          env:
            - name: PAYONCE_CONFIG
              value: /etc/payonce/payonce.toml
          ports:
            - name: admin
              containerPort: 9464
          # It fails only if the worker's own thread hangs. A restart mends no outage of Redis,
          # Kafka or the gateway, so never point this probe at /readyz.
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # It holds a rollout back until the new worker can work.
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: settings
              mountPath: /etc/payonce
              readOnly: true
            - name: secrets
              mountPath: /run/secrets/payonce
              readOnly: true
            # For verify, replay and publish, when an operator runs them in the pod.
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: settings
          configMap:
            name: payonce
        - name: secrets
          secret:
            secretName: payonce
            defaultMode: 0440
        - name: scratch
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: payonce
spec:
  maxUnavailable: 1
  # During an outage no worker is ready, and nodes must still be able to drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: payonce
